-- From the period's first detection (of one signature, or of any if it is empty) to its last call,
-- so that a trend shows when a problem has stopped.
WITH
(
    SELECT max(timestamp) FROM stored_events
    WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND timestamp <= now()
) AS last_call
SELECT
    toInt64(toUnixTimestamp(min(opened_at))) AS first,
    if(count() = 0, 0, toInt64(toUnixTimestamp(greatest(max(opened_at), last_call)))) AS last
FROM detections
WHERE project = {project:String} AND execution_id != '' AND {signature:String} IN ('', signature)
    AND toDate(opened_at) BETWEEN {since:Date} AND {until:Date}
