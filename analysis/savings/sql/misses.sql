-- Cache misses by cause and service: those with no fix, and those that a longer lifetime would have prevented.
SELECT
    problem, service, kind = 'miss with a fix' AS has_fix, sum(length(amounts)) AS calls, sum(s.usd) AS usd,
    sum(s.saving_usd) AS saving_usd, sum(s.premium_usd) AS premium_usd, max(s.example.usd) AS dearest_usd,
    max((s.example.usd, s.example.execution_id)).2 AS example, groupUniqArray(toUInt8(s.needs_mark)) AS needs_mark
FROM summed_savings AS s
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String}
    AND kind IN ('miss', 'miss with a fix')
GROUP BY problem, service, has_fix
ORDER BY problem, service, has_fix
