SELECT DISTINCT project, execution_id
FROM stored_copies
WHERE (project, execution_id) IN {keys:Array(Tuple(String, String))} AND (execution_id, id) != (kept_execution_id, kept_id)
