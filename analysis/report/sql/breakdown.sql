-- In one pass: the cost of each execution and tag, and the tags behind each signal that fires.
-- The parameters that end in _models name the models that drive a signal. A spike is judged from `read_since`.
-- A tag filter narrows the costs, and not the signals.
WITH
    parts AS
    (
        SELECT
            execution_id, CAST(mapKeys(tags) AS Array(String)) AS tag_keys, mapValues(tags) AS tag_values, model,
            day >= {since:Date} AS in_period,
            ({tag_key:String} = '' OR tags[{tag_key:String}] = {tag_value:String}) AS has_tag,
            multiIf({newest:Date} - day < 7, 1, {newest:Date} - day < 14, -1, 0) AS week,
            sum(ifNull(u.cost_usd, 0)) AS spent,
            if(in_period, spent, 0) AS cost,
            if(in_period, sumIf(u.cost_usd, input_tokens < {short_tokens:UInt64} * ifNull(u.calls, 1)), 0) AS short_cost,
            countIf(in_period AND has_tag) AS calls,
            countIf(in_period AND has_tag AND u.cost_usd IS NULL) AS unpriced
        FROM usage AS u
        WHERE project = {project:String} AND day BETWEEN {read_since:Date} AND {until:Date}
        GROUP BY execution_id, tag_keys, tag_values, model, in_period, has_tag, week
    ),
    totals AS
    (
        SELECT
            label.1 AS is_tag, label.2 AS key, label.3 AS value, sum(calls) AS calls, sum(unpriced) AS unpriced_calls,
            sumIf(cost, has_tag) AS cost_usd,
            sumIf(cost, has({cache_models:Array(String)}, model)) AS cache_usd,
            sumIf(cost, has({output_models:Array(String)}, model)) AS output_usd,
            sumIf(cost, has({premium_models:Array(String)}, model)) AS premium_usd,
            sumIf(ifNull(short_cost, 0), has({short_models:Array(String)}, model)) AS short_usd,
            sumIf(spent, week = 1) - sumIf(spent, week = -1) * 7 / {earlier_days:UInt8} AS spike_usd
        FROM parts
        ARRAY JOIN arrayConcat(
            if(execution_id = '', [], [(0, '', execution_id)]),
            arrayMap((k, v) -> (1, k, v), tag_keys, tag_values)) AS label
        GROUP BY is_tag, key, value
    )
SELECT measure.1 AS name, key, value, calls, unpriced_calls, measure.2 AS usd
FROM totals
ARRAY JOIN if(is_tag, [
    ('tag', cost_usd), ('low_cache_utilization', cache_usd), ('high_output_ratio', output_usd),
    ('premium_concentration', premium_usd), ('spend_spike', spike_usd), ('short_interaction_cost', short_usd)
], [('execution', cost_usd)]) AS measure
WHERE if(name IN ('tag', 'execution'), calls > 0, usd > 0)
ORDER BY usd DESC, key, value
LIMIT {top:UInt64} BY name, key
