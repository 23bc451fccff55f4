-- One row for each day, provider, model and source. An export's rows hold only what is beyond the live calls.
SELECT
    day, provider, model, source, max(u.model_key) AS model_key, max(u.lighter_model) AS lighter_model,
    min(u.first_at) AS first_at, max(u.last_at) AS last_at, sum(u.calls) AS calls, sum(u.input_tokens) AS input_tokens,
    sum(u.cache_read_tokens) AS cache_read_tokens, sum(u.cache_write_tokens) AS cache_write_tokens,
    sum(u.output_tokens) AS output_tokens, sum(u.cost_usd) AS cost_usd, sum(u.reported_cost_usd) AS reported_cost_usd,
    sum(u.billed_usd) AS billed_usd, sum(u.wasted_usd) AS wasted_usd, toBool(max(unpriced_rows > 0)) AS has_unpriced,
    sumIf(u.unpriced_calls, unpriced_rows > 0) AS unpriced_calls, sum(u.unpriced_tokens) AS unpriced_tokens,
    groupUniqArrayArray(u.unpriced_fees) AS unpriced_fees, sum(u.cache_unknown_tokens) AS cache_unknown_tokens,
    sum(u.upper_bound_calls) AS upper_bound_calls, sum(u.input_without_rate) AS input_without_rate,
    sum(u.output_without_rate) AS output_without_rate, toFloat64(sum(u.output_cost_usd)) AS output_cost_usd,
    sum(u.full_cache_saving_usd) AS full_cache_saving_usd, greatest(sum(u.lighter_saving_usd), 0) AS lighter_saving_usd,
    sum(u.short_cost_usd) AS short_cost_usd, greatest(sum(u.short_saving_usd), 0) AS short_saving_usd
FROM summed_usage AS u
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String}
GROUP BY day, provider, model, source
ORDER BY day, provider, model, source
