-- Of some executions, those that have events on several days, and those that have a warning.
SELECT project, execution_id, 'days' AS reason
FROM stored_event_days
WHERE (project, execution_id) IN {keys:Array(Tuple(String, String))}
GROUP BY project, execution_id
HAVING min(day) != max(day)
UNION ALL
SELECT DISTINCT project, execution_id, 'waste'
FROM stored_detections
WHERE (project, execution_id) IN {keys:Array(Tuple(String, String))} AND severity != 'info'
