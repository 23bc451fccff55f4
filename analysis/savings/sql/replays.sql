SELECT service, scenario, sum(r.usd) AS usd, max((abs(r.usd), toString(r.program))).2 AS program
FROM summed_replays AS r
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String}
GROUP BY service, scenario
