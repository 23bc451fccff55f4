-- In one pass: the cost of each execution and tag, and the tags behind each signal that fires.
-- The parameters that end in _models name the models that drive a signal.
WITH
    parts AS
    (
        SELECT
            execution_id, tags, model, day, (biller, day) NOT IN (
                SELECT provider, day FROM exported_days WHERE project = {project:String}) AS counted,
            cost, short_cost, calls
        FROM
        (
            SELECT
                execution_id, tags, model, day, biller, sum(cost_usd) AS cost,
                sumIf(cost_usd, input_tokens < {short_tokens:UInt64}) AS short_cost, count() AS calls
            FROM stored_events FINAL
            WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date}
                AND kind NOT IN ('checkpoint', 'long_running', 'end')
            GROUP BY ALL
        )
        UNION ALL
        SELECT
            '', tags, model, day, true, sum(cost_usd),
            sumIf(cost_usd, input_tokens < {short_tokens:UInt64} * ifNull(requests, 1)), 0
        FROM imported_usage
        WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date}
        GROUP BY tags, model, day
    ),
    totals AS
    (
        SELECT
            label.1 AS is_tag, label.2 AS key, label.3 AS value, sum(calls) AS calls,
            sum(ifNull(cost, 0)) AS cost_usd,
            sumIf(ifNull(cost, 0), has({cache_models:Array(String)}, model)) AS cache_usd,
            sumIf(ifNull(cost, 0), has({output_models:Array(String)}, model)) AS output_usd,
            sumIf(ifNull(cost, 0), has({premium_models:Array(String)}, model)) AS premium_usd,
            sumIf(ifNull(short_cost, 0), has({short_models:Array(String)}, model)) AS short_usd,
            sum(ifNull(cost, 0) * multiIf({newest:Date} - day < 7, 1, {newest:Date} - day < 14, -1, 0)) AS spike_usd
        FROM parts
        ARRAY JOIN arrayConcat(
            if(execution_id = '', [], [(0, '', execution_id)]),
            if(counted, arrayMap((k, v) -> (1, toString(k), v), mapKeys(tags), mapValues(tags)), [])) AS label
        GROUP BY is_tag, key, value
    )
SELECT measure.1 AS name, key, value, calls, measure.2 AS usd
FROM totals
ARRAY JOIN if(is_tag, [
    ('tag', cost_usd), ('low_cache_utilization', cache_usd), ('high_output_ratio', output_usd),
    ('premium_concentration', premium_usd), ('spend_spike', spike_usd), ('short_interaction_cost', short_usd)
], [('execution', cost_usd)]) AS measure
WHERE usd > 0 OR name IN ('tag', 'execution')
ORDER BY usd DESC, key, value
LIMIT {top:UInt64} BY name, key
