SELECT id, signature, note, suggested_action, evidence
FROM stored_detections FINAL
WHERE (project, execution_id) IN {keys:Array(Tuple(String, String))}
