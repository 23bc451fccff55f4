-- One row for each day, provider, model and source. An export's rows hold only what is beyond the live calls.
CREATE OR REPLACE VIEW period_usage AS
WITH parts AS
(
    SELECT
        day, biller AS provider, model, 'live' AS source, model_key, lighter_model,
        ifNull(e.input_tokens < {short_tokens:UInt64}, 0) AS short,
        e.cost_usd IS NULL AS unpriced,
        toNullable(count()) AS calls,
        ifNull(sum(e.input_tokens), 0) AS input, sum(cache_read_tokens) AS read, sum(cache_write_tokens) AS written,
        ifNull(sum(e.output_tokens), 0) AS output,
        sum(cost_usd) AS cost, sum(reported_cost_usd) AS reported, sum(coalesce(reported_cost_usd, cost_usd)) AS billed,
        sum(output_cost_usd) AS output_cost,
        sumIf(full_cache_saving_usd, NOT cache_unknown) AS cache_saving, sum(lighter_saving_usd) AS lighter_saving,
        groupUniqArrayArray(20)(unpriced_fees) AS fees_left_out,
        sumIf(ifNull(e.input_tokens, 0), cache_unknown) AS uncounted, countIf(cost_is_upper_bound) AS upper_bounds,
        sumIf(ifNull(e.input_tokens, 0), NOT cache_unknown AND input_cost_usd IS NULL) AS input_without_rate,
        sumIf(ifNull(e.output_tokens, 0), output_cost_usd IS NULL) AS output_without_rate
    FROM stored_events AS e FINAL
    WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date}
        AND kind NOT IN ('checkpoint', 'long_running', 'end')
    GROUP BY day, biller, model, model_key, lighter_model, short, unpriced
    UNION ALL
    SELECT
        day, provider, model, 'export', model_key, lighter_model,
        tokens_a_request < {short_tokens:UInt64} AS short,
        cost_usd IS NULL AS unpriced,
        sum(requests),
        sum(input_tokens), sum(cache_read_tokens), sum(cache_write_tokens), sum(output_tokens),
        sum(cost_usd), sum(reported_cost_usd), sum(billed_usd), sum(output_cost_usd),
        sum(full_cache_saving_usd), sum(lighter_saving_usd), [], 0, 0,
        sumIf(input_tokens, output_cost_usd IS NULL), sumIf(output_tokens, output_cost_usd IS NULL)
    FROM export_spend
    WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date}
    GROUP BY day, provider, model, model_key, lighter_model, short, unpriced
)
SELECT
    day, provider, model, source, max(p.model_key) AS model_key,
    sum(p.calls) AS calls,
    sum(input) AS input_tokens,
    sum(read) AS cache_read_tokens,
    sum(written) AS cache_write_tokens,
    sum(output) AS output_tokens,
    sum(ifNull(cost, 0)) AS cost_usd,
    sum(reported) AS reported_cost_usd,
    toBool(max(unpriced)) AS has_unpriced,
    sumIf(p.calls, unpriced) AS unpriced_calls,
    sumIf(input + output, unpriced) AS unpriced_tokens,
    toFloat64(sum(ifNull(output_cost, 0))) AS output_cost_usd,
    sum(cache_saving) AS full_cache_saving_usd,
    max(p.lighter_model) AS lighter_model,
    greatest(sum(lighter_saving), 0) AS lighter_saving_usd,
    sumIf(ifNull(cost, 0), is_short) AS short_cost_usd,
    greatest(sumIf(lighter_saving, is_short), 0) AS short_saving_usd,
    sum(ifNull(billed, 0)) AS billed_usd,
    groupUniqArrayArray(fees_left_out) AS unpriced_fees,
    sum(uncounted) AS cache_unknown_tokens,
    sum(upper_bounds) AS upper_bound_calls,
    sum(input_without_rate) AS unpriced_input_tokens,
    sum(output_without_rate) AS unpriced_output_tokens
FROM
(
    -- Where an export does not count requests, the day's row is judged as a whole.
    SELECT *, lighter_model != '' AND ifNull(
        short, sum(input) OVER (PARTITION BY day, provider, model, source) < {short_tokens:UInt64}) AS is_short
    FROM parts
) AS p
GROUP BY day, provider, model, source;
