-- The five spend signals. Each view gives one row for a project and a period of UTC days, both ends included.
-- `fired` is NULL when the data cannot tell. `models` and `days` say where the waste is, in dollars.
-- `unpriced_tokens` is the waste that has no dollars, for the two signals that can fire without any.

-- period_usage again. ClickHouse evaluates equal scalar subqueries once, so a statement that asks for
-- several signals through this view reads the calls once. The parameters are in the tuple because
-- ClickHouse 25.8 would otherwise take subqueries that differ only in them for equal.
CREATE OR REPLACE VIEW signal_rows AS
SELECT
    r.1 AS day, r.2 AS provider, r.3 AS model, r.4 AS source, r.5 AS model_key, r.6 AS calls, r.7 AS input_tokens,
    r.8 AS cache_read_tokens, r.9 AS cache_write_tokens, r.10 AS output_tokens, r.11 AS cost_usd,
    r.12 AS reported_cost_usd, r.13 AS has_unpriced, r.14 AS unpriced_calls, r.15 AS unpriced_tokens,
    r.16 AS output_cost_usd, r.17 AS full_cache_saving_usd, r.18 AS lighter_model, r.19 AS lighter_saving_usd,
    r.20 AS short_cost_usd, r.21 AS short_saving_usd, r.22 AS billed_usd, r.23 AS unpriced_fees,
    r.24 AS cache_unknown_tokens, r.25 AS upper_bound_calls, r.26 AS unpriced_input_tokens, r.27 AS unpriced_output_tokens
FROM
(
    SELECT arrayJoin((
        SELECT groupArray(tuple(*, {project:String}, {since:Date}, {until:Date}, {short_tokens:UInt64})) FROM period_usage(
            project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = {short_tokens:UInt64})
    )) AS r
);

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
FROM signal_rows(project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = 500)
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
FROM signal_rows(project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = 500)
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
    FROM signal_rows(project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = 500)
    GROUP BY model_key
);

-- Counting back from the period's newest day with data, days 1 to 7 cost much more than days 8 to 14, whenever the
-- period begins. If the data starts inside the earlier week, after a week or more without any, that week is scaled up to
-- 7 days. Weeks whose unpriced shares are far apart cannot be compared. Waste: the difference.
CREATE OR REPLACE VIEW spend_spike AS
WITH
    (
        SELECT max(day) FROM
        (
            (SELECT day FROM stored_events WHERE project = {project:String} AND day <= {until:Date} ORDER BY day DESC LIMIT 1)
            UNION ALL
            (SELECT day FROM exported_days WHERE project = {project:String} AND day <= {until:Date} ORDER BY day DESC LIMIT 1)
        )
    ) AS last_day,
    greatest(assumeNotNull(last_day), toDate('1970-01-21')) - 20 AS horizon,
    (
        SELECT min(day) FROM
        (
            (SELECT day FROM stored_events WHERE project = {project:String} AND day >= horizon ORDER BY day LIMIT 1)
            UNION ALL
            (SELECT day FROM exported_days WHERE project = {project:String} AND day >= horizon ORDER BY day LIMIT 1)
        )
    ) AS first_day,
    least(greatest(ifNull(newest - first_day, 0) - 6, 1), 7) AS earlier_days,
    toFloat64(cost_usd) * multiIf(age < 7, 1, age < 14, -7 / earlier_days, 0) AS change,
    toFloat64(sumIf(cost_usd, age < 7)) AS recent,
    toFloat64(sumIf(cost_usd, age BETWEEN 7 AND 13)) * 7 / greatest(max(earlier_days), 1) AS earlier,
    abs(sumIf(unpriced, age < 7) / greatest(sumIf(tokens, age < 7), 1)
        - sumIf(unpriced, age BETWEEN 7 AND 13) / greatest(sumIf(tokens, age BETWEEN 7 AND 13), 1)) AS unpriced_gap
SELECT
    if(unpriced_gap > 0.2, NULL, round((recent - earlier) / nullIf(earlier, 0), 12)) AS value,
    {growth:Float64} AS threshold,
    toBool(value >= threshold) AS fired,
    if(max(earlier_days) < 7, 'info', 'warning') AS severity,
    if(fired, round(recent - earlier, 9), 0) AS wasted_usd,
    sumMapIf(map(model, change), age < 14) AS models,
    mapApply((name, usd) -> (name, usd - earlier / 7), sumMapIf(map(day, change), age < 7)) AS days,
    max(earlier_days) AS days_compared
FROM
(
    SELECT day, model, cost_usd, tokens, unpriced, max(day) OVER () AS newest, newest - day AS age
    FROM
    (
        SELECT day, model, cost_usd, input_tokens + output_tokens AS tokens, unpriced_tokens AS unpriced
        FROM signal_rows(project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = 500)
        UNION ALL
        SELECT
            day, model, sum(ifNull(u.cost_usd, 0)), sum(input_tokens + output_tokens),
            sumIf(input_tokens + output_tokens, u.cost_usd IS NULL)
        FROM usage AS u
        WHERE project = {project:String} AND day < {since:Date} AND day >= greatest({since:Date}, toDate('1970-01-14')) - 13
        GROUP BY day, model
    )
)
WHERE newest >= {since:Date};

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
    project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = {input_tokens:UInt64});
