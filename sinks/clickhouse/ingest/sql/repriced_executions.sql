-- The executions with a warning that an unfinished reprice may have changed calls of.
SELECT DISTINCT project, execution_id
FROM stored_detections
WHERE severity != 'info' AND (project, execution_id) IN (
    SELECT project, arrayJoin(execution_ids) FROM stored_repriced_pages FINAL WHERE NOT is_settled)
