-- The projects that have calls or findings in the period, or a signal that fires.
SELECT project, sum(calls) AS calls, groupUniqArrayArray(found) AS found, groupUniqArrayArray(firing) AS firing
FROM
(
    SELECT project, rows AS calls, CAST([] AS Array(String)) AS found, CAST([] AS Array(String)) AS firing
    FROM summed_usage
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = '' AND source = 'live'
    UNION ALL
    SELECT project, 0, [toString(signal)], []
    FROM summed_findings
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND last_at >= {recent:DateTime('UTC')}
    UNION ALL
    SELECT project, 0, [], [splitByChar(':', toString(signal))[1]] FROM stored_signal_states FINAL WHERE severity != ''
)
GROUP BY project
ORDER BY project
