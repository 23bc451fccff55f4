-- A guard takes each revision once, and a fresh one may be stored before its calls. So it has the worker's own dollars.
WITH
    {everything:Bool} OR (project, execution_id) IN {keys:Array(Tuple(String, String))} AS wanted,
    updated_at > now() - INTERVAL 5 MINUTE AS is_fresh
SELECT * FROM stored_detections FINAL WHERE wanted AND is_fresh
UNION ALL
SELECT * FROM detections WHERE wanted AND NOT is_fresh
