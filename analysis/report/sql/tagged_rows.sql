-- The report's rows, for the usage that has one tag. `period_usage` gives them for all usage.
SELECT
    day, provider, model, source, '' AS lighter_model, sum(u.calls) AS calls,
    sum(u.input_tokens) AS input_tokens, sum(u.cache_read_tokens) AS cache_read_tokens,
    sum(u.cache_write_tokens) AS cache_write_tokens, sum(u.output_tokens) AS output_tokens,
    sum(ifNull(u.cost_usd, 0)) AS cost_usd, sum(u.reported_cost_usd) AS reported_cost_usd,
    sum(ifNull(u.billed_usd, 0)) AS billed_usd, toBool(countIf(u.cost_usd IS NULL)) AS has_unpriced,
    sumIf(u.calls, u.cost_usd IS NULL) AS unpriced_calls,
    sumIf(u.input_tokens + u.output_tokens, u.cost_usd IS NULL) AS unpriced_tokens,
    sumIf(u.input_tokens, u.cache_unknown) AS cache_unknown_tokens, countIf(u.cost_is_upper_bound) AS upper_bound_calls
FROM usage AS u
WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND tags[{tag_key:String}] = {tag_value:String}
GROUP BY day, provider, model, source
ORDER BY day, provider, model, source
