SELECT id, toString(severity) AS severity, opened_at, revision, note, evidence FROM stored_detections FINAL
WHERE project = {project:String} AND execution_id = '' AND id IN {ids:Array(String)}
