-- The five spend signals, for analysts. Each view gives one row for a project and a period of UTC days, both ends included.
-- They read the calls, so that any threshold can be tried. spend_signals.py judges the stored sums in the same way.
-- `fired` is NULL when the data cannot tell. `models` and `days` say where the waste is, in dollars.
-- `unpriced_tokens` is the waste that has no dollars, for the two signals that can fire without any.

-- One row for each day, provider, model and source. An export's rows hold only what is beyond the live calls.
CREATE OR REPLACE VIEW period_usage AS
SELECT
    day, provider, model, max(p.model_key) AS model_key, max(p.lighter_model) AS lighter_model, sum(input) AS input_tokens,
    sum(read) AS cache_read_tokens, sum(written) AS cache_write_tokens, sum(output) AS output_tokens,
    sum(uncounted) AS cache_unknown_tokens, sum(input_without_rate) AS unpriced_input_tokens,
    sum(output_without_rate) AS unpriced_output_tokens, sum(ifNull(cost, 0)) AS cost_usd,
    toFloat64(sum(ifNull(output_cost, 0))) AS output_cost_usd, sum(cache_saving) AS full_cache_saving_usd,
    greatest(sum(lighter_saving), 0) AS lighter_saving_usd, sumIf(ifNull(cost, 0), is_short) AS short_cost_usd,
    greatest(sumIf(lighter_saving, is_short), 0) AS short_saving_usd
FROM
(
    -- Where an export does not count requests, the day's row is judged as a whole.
    SELECT *, lighter_model != '' AND ifNull(short, sum(input) OVER (PARTITION BY day, provider, model, source) < {short_tokens:UInt64}) AS is_short
    FROM
    (
        SELECT
            day, biller AS provider, model, 'live' AS source, model_key, lighter_model, ifNull(input_tokens < {short_tokens:UInt64}, 0) AS short,
            ifNull(sum(input_tokens), 0) AS input, sum(cache_read_tokens) AS read, sum(cache_write_tokens) AS written,
            ifNull(sum(output_tokens), 0) AS output, sum(cost_usd) AS cost, sum(output_cost_usd) AS output_cost,
            sumIf(full_cache_saving_usd, NOT cache_unknown) AS cache_saving, sum(lighter_saving_usd) AS lighter_saving,
            sumIf(ifNull(input_tokens, 0), cache_unknown) AS uncounted,
            sumIf(ifNull(input_tokens, 0), NOT cache_unknown AND input_cost_usd IS NULL) AS input_without_rate,
            sumIf(ifNull(output_tokens, 0), output_cost_usd IS NULL) AS output_without_rate
        FROM stored_events FINAL
        WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND kind NOT IN ('checkpoint', 'long_running', 'end')
        GROUP BY day, biller, model, model_key, lighter_model, short
        UNION ALL
        SELECT
            day, provider, model, 'export', model_key, lighter_model, tokens_a_request < {short_tokens:UInt64} AS short,
            sum(input_tokens), sum(cache_read_tokens), sum(cache_write_tokens), sum(output_tokens), sum(cost_usd), sum(output_cost_usd),
            sum(full_cache_saving_usd), sum(lighter_saving_usd), 0, sumIf(input_tokens, output_cost_usd IS NULL),
            sumIf(output_tokens, output_cost_usd IS NULL)
        FROM export_spend
        WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date}
        GROUP BY day, provider, model, model_key, lighter_model, short
    )
) AS p
GROUP BY day, provider, model, source;

-- Caching is in use, and still little input is read from it. Waste: what the target hit rate would have saved.
-- Calls that do not say what they read are left out.
CREATE OR REPLACE VIEW low_cache_utilization AS
WITH
    toUInt64(input_tokens - cache_unknown_tokens) AS counted_input,
    greatest({target_hit_rate:Float64} * counted_input - cache_read_tokens, 0) AS tokens_short_of_target,
    tokens_short_of_target / greatest(counted_input, 1) AS share_short,
    full_cache_saving_usd * share_short AS saving,
    -- Rows above the target make up for some of those below it.
    greatest({target_hit_rate:Float64} * sum(counted_input) - sum(cache_read_tokens), 0)
        / greatest(sum(tokens_short_of_target), 1e-9) AS needed
SELECT
    sum(cache_read_tokens) / nullIf(sum(counted_input), 0) AS value,
    {hit_rate:Float64} AS threshold,
    toBool(if(value IS NULL, NULL,
        avg(cache_read_tokens + cache_write_tokens > 0) >= {caching_rows:Float64} AND value < threshold)) AS fired,
    'warning' AS severity,
    if(fired, sum(saving) * needed, 0) AS wasted_usd,
    mapApply((name, usd) -> (name, usd * needed), sumMap(map(model, saving))) AS models,
    mapApply((name, usd) -> (name, usd * needed), sumMap(map(day, saving))) AS days,
    if(fired, sum(unpriced_input_tokens * share_short) * needed, 0) AS unpriced_tokens
FROM period_usage(project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = 500)
WHERE if(cache_unknown_tokens > 0, counted_input, input_tokens + output_tokens) > 0;

-- Replies are far longer than prompts. Waste: the cost of the output beyond the ratio.
CREATE OR REPLACE VIEW high_output_ratio AS
WITH
    greatest(output_tokens - {ratio:Float64} * input_tokens, 0) / greatest(output_tokens, 1) AS share_beyond,
    output_cost_usd * share_beyond AS excess
SELECT
    round(avgOrNull(output_tokens / input_tokens), 9) AS value,
    {ratio:Float64} AS threshold,
    toBool(value > threshold) AS fired,
    'warning' AS severity,
    if(fired, sum(excess), 0) AS wasted_usd,
    sumMap(map(model, excess)) AS models,
    sumMap(map(day, excess)) AS days,
    if(fired, sum(unpriced_output_tokens * share_beyond), 0) AS unpriced_tokens
FROM period_usage(project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = 500)
WHERE input_tokens > 0;

-- One quality-tier model, under any route or date, has most of the spend.
-- Waste: what moving its share above the threshold to its lighter model would save.
CREATE OR REPLACE VIEW premium_concentration AS
WITH (1 - threshold / nullIf(value, 0)) AS moved
SELECT
    round(toFloat64(max(quality_cost)) / nullIf(toFloat64(sum(cost)), 0), 12) AS value,
    {share:Float64} AS threshold,
    toBool(value > threshold) AS fired,
    'warning' AS severity,
    if(fired, ifNull(moved, 0) * argMax(saving, quality_cost), 0) AS wasted_usd,
    mapApply((name, usd) -> (name, usd * ifNull(moved, 0)), argMax(by_model, quality_cost)) AS models,
    mapApply((name, usd) -> (name, usd * ifNull(moved, 0)), argMax(by_day, quality_cost)) AS days
FROM
(
    SELECT
        sum(cost_usd) AS cost,
        sumIf(cost_usd, lighter_model != '') AS quality_cost,
        sum(lighter_saving_usd) AS saving,
        sumMap(map(model, lighter_saving_usd)) AS by_model,
        sumMap(map(day, lighter_saving_usd)) AS by_day
    FROM period_usage(project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = 500)
    GROUP BY model_key
);

-- Counting back from the period's newest day with data, days 1 to 7 cost much more than days 8 to 14, whenever the
-- period begins. If the data starts inside the earlier week, after a week or more without any, that week is scaled up to
-- 7 days. Weeks whose unpriced shares are far apart cannot be compared. Waste: the difference.
-- A day is unfinished if it is today, or if its calls end earlier than on each of the 7 days before. The weeks are then
-- also counted back from the day before it, and the graver verdict stands. Days in the future, from a wrong clock,
-- count only if there is no other.
CREATE OR REPLACE VIEW spend_spike AS
WITH
    days AS
    (
        SELECT
            day, sumMap(map(toString(model), toFloat64(ifNull(cost_usd, 0)))) AS by_model, sum(ifNull(cost_usd, 0)) AS cost,
            sum(input_tokens + output_tokens) AS tokens, sumIf(input_tokens + output_tokens, cost_usd IS NULL) AS unpriced,
            max(if(source = 'live', toUnixTimestamp(timestamp) % 86400, 86400)) AS ends,
            if(min(day) OVER () > toDate(now('UTC')), max(day) OVER (), maxIf(day, day <= toDate(now('UTC'))) OVER ()) AS newest,
            day >= toDate(now('UTC')) OR ends < min(ends) OVER (ORDER BY day RANGE BETWEEN 7 PRECEDING AND 1 PRECEDING) AS is_unfinished
        FROM usage
        WHERE project = {project:String} AND day BETWEEN greatest({since:Date}, toDate(21)) - 21 AND {until:Date}
        GROUP BY day
    ),
    ages AS
    (
        SELECT day, by_model, cost, tokens, unpriced, back, newest - day - back AS age, least(greatest(max(age) OVER (PARTITION BY back) - 6, 1), 7) AS earlier_days
        FROM (SELECT *, max(is_unfinished AND day = newest) OVER () AS looks_back FROM days)
        ARRAY JOIN range(1 + looks_back) AS back
        WHERE newest >= {since:Date} AND age BETWEEN 0 AND 20
    ),
    multiIf(age < 7, 1, age < 14, -7 / earlier_days, 0) AS weight,
    toFloat64(sumIf(cost, age < 7)) AS recent,
    toFloat64(sumIf(cost, age BETWEEN 7 AND 13)) * 7 / greatest(max(earlier_days), 1) AS earlier,
    abs(sumIf(unpriced, age < 7) / greatest(sumIf(tokens, age < 7), 1)
        - sumIf(unpriced, age BETWEEN 7 AND 13) / greatest(sumIf(tokens, age BETWEEN 7 AND 13), 1)) AS unpriced_gap
SELECT
    if(unpriced_gap > 0.2, NULL, round((recent - earlier) / nullIf(earlier, 0), 12)) AS value,
    {growth:Float64} AS threshold,
    toBool(value >= threshold) AS fired,
    if(max(earlier_days) < 7, 'info', 'warning') AS severity,
    if(fired, round(recent - earlier, 9), 0) AS wasted_usd,
    sumMapIf(mapApply((name, usd) -> (name, usd * weight), by_model), age < 14) AS models,
    mapApply((name, usd) -> (name, usd - earlier / 7), sumMapIf(map(day, toFloat64(cost)), age < 7)) AS days,
    max(earlier_days) AS days_compared
-- The last row gives a verdict where there is no data.
FROM (SELECT * FROM ages UNION ALL SELECT toDate(0), map(), 0, 0, 0, 0, 99, 0)
GROUP BY back
ORDER BY ifNull(fired, 0) DESC, severity DESC, value DESC NULLS LAST, back
LIMIT 1;

-- Short requests to quality-tier models have much of the spend. Waste: the saving on the lighter model.
CREATE OR REPLACE VIEW short_interaction_cost AS
SELECT
    round(toFloat64(sum(short_cost_usd)) / nullIf(toFloat64(sum(cost_usd)), 0), 12) AS value,
    {share:Float64} AS threshold,
    toBool(value > threshold) AS fired,
    'warning' AS severity,
    if(fired, sum(short_saving_usd), 0) AS wasted_usd,
    sumMapIf(map(model, short_saving_usd), short_cost_usd > 0) AS models,
    sumMapIf(map(day, short_saving_usd), short_cost_usd > 0) AS days
FROM period_usage(
    project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = {input_tokens:UInt64});
