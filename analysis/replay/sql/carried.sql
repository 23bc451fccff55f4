-- What later calls paid to send each tool's results again, at the mean rate of each call's input.
SELECT toString(tool) AS name, sum(tokens * toFloat64(ifNull(input_cost_usd, 0)) / greatest(ifNull(input_tokens, 0), tokens, 1)) AS usd
FROM stored_events FINAL
ARRAY JOIN mapKeys(carried) AS tool, mapValues(carried) AS tokens
WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND execution_id = {execution:String}
GROUP BY name
HAVING usd > 0
ORDER BY usd DESC, name
LIMIT 3
