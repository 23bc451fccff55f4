SELECT *
FROM detections
WHERE {everything:Bool} OR (project, execution_id) IN {keys:Array(Tuple(String, String))}
