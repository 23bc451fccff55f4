-- The signals that fire, and the budgets that are nearly or wholly spent.
SELECT project, toString(signal) AS problem FROM stored_signal_states FINAL WHERE severity != ''
UNION ALL
SELECT project, problem FROM stored_detections FINAL
WHERE project IN {projects:Array(String)} AND execution_id = '' AND rule = 'budget' AND NOT JSONExtractBool(evidence, 'has_ended')
UNION ALL
-- A signal is published first and recorded after. One whose record is missing has an hour in which to be asked again.
SELECT project, problem FROM stored_detections AS d FINAL
LEFT JOIN
(
    SELECT project, toString(signal) AS problem, max(toUnixTimestamp(timestamp)) AS recorded FROM stored_signal_states
    GROUP BY project, problem
) AS s USING (project, problem)
WHERE project IN {projects:Array(String)} AND execution_id = '' AND rule != 'budget'
    AND toUnixTimestamp(d.updated_at) > greatest(ifNull(s.recorded, 0), {now:Int64} - 3600)
