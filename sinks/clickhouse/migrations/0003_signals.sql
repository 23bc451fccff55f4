-- The five spend signals. Each view gives one row for a project and a period of UTC days, both ends included.
-- `fired` is NULL when the data cannot tell. `models` and `days` say where the waste is, in dollars.

-- One row for each day, provider, model and source. Live rows of a day that has an export are not `counted`.
CREATE OR REPLACE VIEW period_usage AS
WITH parts AS
(
    SELECT
        day, biller AS provider, model, 'live' AS source, lighter_model,
        ifNull(e.input_tokens < {short_tokens:UInt64}, 0) AS short,
        e.cost_usd IS NULL AS unpriced,
        toNullable(count()) AS calls,
        ifNull(sum(e.input_tokens), 0) AS input, sum(cache_read_tokens) AS read, sum(cache_write_tokens) AS written,
        ifNull(sum(e.output_tokens), 0) AS output,
        sum(cost_usd) AS cost, sum(reported_cost_usd) AS reported, sum(output_cost_usd) AS output_cost,
        sum(full_cache_saving_usd) AS cache_saving, sum(lighter_saving_usd) AS lighter_saving
    FROM stored_events AS e FINAL
    WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date}
        AND kind NOT IN ('checkpoint', 'long_running', 'end')
    GROUP BY ALL
    UNION ALL
    SELECT
        day, provider, model, 'export', lighter_model,
        input_tokens < {short_tokens:UInt64} * requests AS short,
        cost_usd IS NULL AS unpriced,
        sum(requests),
        sum(input_tokens), sum(cache_read_tokens), sum(cache_write_tokens), sum(output_tokens),
        sum(cost_usd), sum(reported_cost_usd), sum(output_cost_usd),
        sum(input_tokens * toFloat64(input_rate - cache_read_rate)), toFloat64(ifNull(sum(cost_usd - lighter_cost_usd), 0))
    FROM imported_usage
    WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date}
    GROUP BY day, provider, model, lighter_model, short, unpriced
)
SELECT
    day, provider, model, source,
    toBool(source = 'export' OR (provider, day) NOT IN (
        SELECT provider, day FROM exported_days WHERE project = {project:String})) AS counted,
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
    greatest(sumIf(lighter_saving, is_short), 0) AS short_saving_usd
FROM
(
    -- Where an export does not count requests, the day's row is judged as a whole.
    SELECT *, lighter_model != '' AND ifNull(
        short, sum(input) OVER (PARTITION BY day, provider, model, source) < {short_tokens:UInt64}) AS is_short
    FROM parts
) AS p
GROUP BY day, provider, model, source;

-- period_usage again. ClickHouse evaluates equal scalar subqueries once, so a statement that asks for
-- several signals through this view reads the calls once.
CREATE OR REPLACE VIEW signal_rows AS
SELECT
    r.1 AS day, r.2 AS provider, r.3 AS model, r.4 AS source, r.5 AS counted, r.6 AS calls, r.7 AS input_tokens,
    r.8 AS cache_read_tokens, r.9 AS cache_write_tokens, r.10 AS output_tokens, r.11 AS cost_usd,
    r.12 AS reported_cost_usd, r.13 AS has_unpriced, r.14 AS unpriced_calls, r.15 AS unpriced_tokens,
    r.16 AS output_cost_usd, r.17 AS full_cache_saving_usd, r.18 AS lighter_model, r.19 AS lighter_saving_usd,
    r.20 AS short_cost_usd, r.21 AS short_saving_usd
FROM
(
    SELECT arrayJoin((
        SELECT groupArray(tuple(*)) FROM period_usage(
            project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = {short_tokens:UInt64})
    )) AS r
);

-- Caching is in use, and still little input is read from it. Waste: what the target hit rate would have saved.
CREATE OR REPLACE VIEW low_cache_utilization AS
WITH
    greatest({target_hit_rate:Float64} * input_tokens - cache_read_tokens, 0) AS tokens_short_of_target,
    full_cache_saving_usd * tokens_short_of_target / greatest(input_tokens, 1) AS saving,
    -- Rows above the target make up for some of those below it.
    greatest({target_hit_rate:Float64} * sum(input_tokens) - sum(cache_read_tokens), 0)
        / greatest(sum(tokens_short_of_target), 1e-9) AS needed
SELECT
    sum(cache_read_tokens) / nullIf(sum(input_tokens), 0) AS value,
    {hit_rate:Float64} AS threshold,
    toBool(if(value IS NULL, NULL,
        avg(cache_read_tokens + cache_write_tokens > 0) >= {caching_rows:Float64} AND value < threshold)) AS fired,
    'warning' AS severity,
    if(fired, sum(saving) * needed, 0) AS wasted_usd,
    mapApply((name, usd) -> (name, usd * needed), sumMap(map(model, saving))) AS models,
    mapApply((name, usd) -> (name, usd * needed), sumMap(map(day, saving))) AS days
FROM signal_rows(project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = 500)
WHERE counted AND input_tokens + output_tokens > 0;

-- Replies are far longer than prompts. Waste: the cost of the output beyond the ratio.
CREATE OR REPLACE VIEW high_output_ratio AS
WITH output_cost_usd * greatest(output_tokens - {ratio:Float64} * input_tokens, 0) / greatest(output_tokens, 1) AS excess
SELECT
    round(avgOrNull(output_tokens / input_tokens), 9) AS value,
    {ratio:Float64} AS threshold,
    toBool(value > threshold) AS fired,
    'warning' AS severity,
    if(fired, sum(excess), 0) AS wasted_usd,
    sumMap(map(model, excess)) AS models,
    sumMap(map(day, excess)) AS days
FROM signal_rows(project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = 500)
WHERE counted AND input_tokens > 0;

-- One quality-tier model, under any route or date, has most of the spend.
-- Waste: what moving its share above the threshold to its lighter model would save.
CREATE OR REPLACE VIEW premium_concentration AS
WITH
    replaceRegexpAll(lower(model), '^.*/|-20[0-9]{2}-?[0-9]{2}-?[0-9]{2}$', '') AS base_model,
    (1 - threshold / nullIf(value, 0)) AS moved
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
    FROM signal_rows(project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = 500)
    WHERE counted
    GROUP BY base_model
);

-- Counting back from the newest day with data, days 1 to 7 cost much more than days 8 to 14. Waste: the difference.
CREATE OR REPLACE VIEW spend_spike AS
WITH
    sumIf(cost_usd, age < 7) AS recent,
    sumIf(cost_usd, age BETWEEN 7 AND 13) AS earlier,
    toFloat64(cost_usd) * multiIf(age < 7, 1, age < 14, -1, 0) AS change
SELECT
    round(toFloat64(recent - earlier) / nullIf(toFloat64(earlier), 0), 12) AS value,
    {growth:Float64} AS threshold,
    toBool(value >= threshold) AS fired,
    if(max(age) < 13, 'info', 'warning') AS severity,
    if(fired, toFloat64(recent - earlier), 0) AS wasted_usd,
    sumMapIf(map(model, change), age < 14) AS models,
    mapApply((name, usd) -> (name, usd - toFloat64(earlier) / 7), sumMapIf(map(day, change), age < 7)) AS days
FROM
(
    SELECT day, model, cost_usd, max(day) OVER () - day AS age
    FROM signal_rows(project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = 500)
    WHERE counted
);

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
FROM signal_rows(
    project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = {input_tokens:UInt64})
WHERE counted;

-- What the schedule has published, so that a restart does not publish it again.
CREATE TABLE IF NOT EXISTS stored_signal_states
(
    project LowCardinality(String),
    signal LowCardinality(String),
    version UInt64,
    timestamp DateTime('UTC') COMMENT 'The last evaluation.',
    episode UInt64 COMMENT 'How many times it has started to fire.',
    severity LowCardinality(String) COMMENT 'As last published. Empty while it does not fire.',
    opened_at DateTime('UTC')
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, signal);
