-- Of some executions, what the rules found in copies that do not count: their burns, and the detections of an
-- execution that has no call left. A detection that is later than all its copies may be about a call still to come.
WITH
    (project, execution_id) IN {keys:Array(Tuple(String, String))} AS wanted,
    cancelled AS
    (
        SELECT project, execution_id, id, timestamp FROM stored_copies FINAL
        WHERE wanted AND (execution_id, id) != (kept_execution_id, kept_id)
    )
SELECT DISTINCT 'burns' AS kind, project, concat(execution_id, '/', event_id) AS name, [day] AS days
FROM stored_burns
WHERE wanted AND (project, execution_id, event_id) IN (SELECT project, execution_id, id FROM cancelled)
UNION ALL
SELECT DISTINCT 'detections', project, id, arrayPushBack(copy_days, toDate(updated_at))
FROM (SELECT project, execution_id, id, updated_at FROM stored_detections FINAL WHERE wanted) AS found
JOIN
(
    SELECT project, execution_id, max(timestamp) AS latest, groupUniqArray(toDate(timestamp)) AS copy_days FROM cancelled GROUP BY ALL
) AS gone USING (project, execution_id)
WHERE updated_at <= latest AND (project, execution_id) NOT IN (SELECT project, execution_id FROM stored_events FINAL WHERE wanted)
