SELECT problem, opened_at, evidence FROM stored_detections FINAL
WHERE project = {project:String} AND execution_id = '' AND rule = {rule:String} AND severity != 'info'
ORDER BY opened_at DESC
LIMIT 1 BY problem
