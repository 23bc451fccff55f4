-- What some rules have found in the executions that a finding is about.
-- Those are the ones that made its repeated requests, the first time too, or else those of its service and time.
WITH requests AS
(
    SELECT arrayJoin(requests) FROM summed_findings
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND signal = {signal:String} AND service = {subject:String}
)
SELECT found, sum(burn) AS usd, count() AS executions
FROM
(
    SELECT arraySort(groupUniqArray((problem, signature, severity != 'info'))) AS found, toFloat64(max(estimated_burn)) AS burn
    FROM stored_detections FINAL
    WHERE project = {project:String} AND rule IN {rules:Array(String)} AND execution_id IN (
        SELECT execution_id FROM stored_events
        WHERE project = {project:String} AND day BETWEEN {first_day:Date} - {lookback_days:UInt16} AND {last_day:Date}
            AND tags[{service_tag:String}] = {subject:String}
            AND if({lookback_days:UInt16} > 0, request_hash IN requests, toUnixTimestamp(timestamp) BETWEEN {first:UInt32} AND {last:UInt32}))
    GROUP BY execution_id
)
GROUP BY found
