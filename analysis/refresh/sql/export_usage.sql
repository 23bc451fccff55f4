-- Of one project: what exports hold beyond the live calls, and all that they hold, both for each set of tags.
INSERT INTO summed_usage (
    version, project, day, label, tags, service, provider, model, source, model_key, lighter_model, first_at, last_at, rows,
    unpriced_rows, calls, unpriced_calls, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, unpriced_tokens,
    has_unpriced_input, input_without_rate, output_without_rate, cost_usd, reported_cost_usd, billed_usd, output_cost_usd,
    full_cache_saving_usd, lighter_saving_usd, short_cost_usd, short_saving_usd, by_minute, by_key)
WITH
    ifNull(cost_usd, 0) AS usd,
    cost_usd IS NULL AS is_unpriced,
    tokens_a_request < {short_tokens:UInt64} AS has_short_requests,
    -- Where an export does not count requests, the day's row is judged as a whole.
    lighter_model != '' AND ifNull(
        has_short_requests, sum(sum(input_tokens)) OVER (PARTITION BY day, provider, model) < {short_tokens:UInt64}) AS is_short
SELECT
    {version:UInt64}, {project:String}, day, '*', mapSort(tags), tags[{service_tag:String}], provider, model, 'export', model_key, lighter_model,
    min(timestamp), max(timestamp), count(), countIf(is_unpriced), sum(requests), sumIf(requests, is_unpriced), sum(input_tokens),
    sum(cache_read_tokens), sum(cache_write_tokens), sum(output_tokens), sumIf(input_tokens + output_tokens, is_unpriced),
    max(is_unpriced AND input_tokens > 0), sumIf(input_tokens, output_cost_usd IS NULL), sumIf(output_tokens, output_cost_usd IS NULL),
    sum(usd), sum(reported_cost_usd), sum(ifNull(billed_usd, 0)), sum(ifNull(output_cost_usd, 0)), sum(full_cache_saving_usd),
    sum(lighter_saving_usd), sum(usd) * is_short, sum(lighter_saving_usd) * is_short,
    ([0], [count()], [countIf(is_unpriced)], [sum(usd)], [0]),
    (CAST(arraySort(mapKeys(tags)) AS Array(String)), arrayWithConstant(length(tags), count()), arrayWithConstant(length(tags), sum(usd)))
FROM export_spend
WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND day IN {days:Array(Date)}
GROUP BY day, tags, provider, model, model_key, lighter_model, has_short_requests;

INSERT INTO summed_usage (version, project, day, label, tags, provider, unpriced_rows, input_tokens, output_tokens, cost_usd, billed_usd)
SELECT
    {version:UInt64}, {project:String}, day, '+', mapSort(tags), provider, countIf(cost_usd IS NULL), sum(input_tokens), sum(output_tokens),
    sum(ifNull(cost_usd, 0)), sum(coalesce(reported_cost_usd, cost_usd, 0))
FROM imported_usage
WHERE project = {project:String} AND day IN {days:Array(Date)}
GROUP BY day, tags, provider;
