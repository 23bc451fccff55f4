-- All that the exports hold, with the part that live calls account for.
SELECT
    day, provider, sum(input_tokens + output_tokens) AS tokens, sum(ifNull(i.cost_usd, 0)) AS cost_usd,
    sum(coalesce(reported_cost_usd, i.cost_usd, 0)) AS billed_usd, countIf(i.cost_usd IS NULL) > 0 AS has_unpriced
FROM imported_usage AS i
WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date}
GROUP BY day, provider
ORDER BY day, provider
