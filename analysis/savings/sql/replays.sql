-- Each provider or agent has its own setting, so a fix of the cache costs only where it also gains.
SELECT service, scenario, sum(own_usd) AS usd, max((abs(own_usd), toString(own_program))).2 AS program
FROM
(
    SELECT
        service, scenario, program AS own_program, sum(r.usd) AS own_usd,
        count() OVER (PARTITION BY service, program, replaceRegexpOne(toString(scenario), '^(gain|cost) ', '')) AS sides
    FROM summed_replays AS r
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String}
    GROUP BY service, scenario, program
)
WHERE sides = 2 OR NOT startsWith(scenario, 'cost ')
GROUP BY service, scenario
