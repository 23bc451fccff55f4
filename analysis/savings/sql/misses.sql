-- Cache misses by cause and service: those with no fix, and those whose fix may not pay.
SELECT
    problem, service, kind = 'miss with a fix' AS has_fix, sum(s.calls) AS calls, sum(s.usd) AS usd,
    max(s.example.usd) AS dearest_usd, max((s.example.usd, s.example.execution_id)).2 AS example
FROM summed_savings AS s
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String}
    AND kind IN ('miss', 'miss with a fix')
GROUP BY problem, service, has_fix
ORDER BY problem, service, has_fix
