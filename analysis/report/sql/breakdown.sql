-- The cost of each tag since `first_day`, and the tags behind each signal that fires.
-- The parameters that end in _models name the models that drive a signal. A spike is judged from the period's start.
WITH
    parts AS
    (
        SELECT
            any(tags) AS own_tags, model, day >= {first_day:Date} AS in_period, intDiv({newest:Date} - day + 7, 7) AS week,
            sum(rows) AS own_rows, sum(unpriced_rows) AS unpriced, sum(cost_usd) AS spent, sum(short_cost_usd) AS short_cost
        FROM summed_usage
        WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String}))
            AND ({tag_key:String} = '' AND label NOT IN ('', '*', '+') OR {tag_key:String} != '' AND label = '*' AND tags[{tag_key:String}] = {tag_value:String})
        GROUP BY tags_hash, model, in_period, week
    ),
    totals AS
    (
        SELECT
            key, value, sumIf(own_rows, in_period) AS found, sumIf(unpriced, in_period) > 0 AS has_unpriced, sumIf(spent, in_period) AS tag_usd,
            sumIf(spent, in_period AND model IN {cache_models:Array(String)}) AS cache_usd,
            sumIf(spent, in_period AND model IN {output_models:Array(String)}) AS output_usd,
            sumIf(spent, in_period AND model IN {premium_models:Array(String)}) AS premium_usd,
            sumIf(short_cost, in_period AND model IN {short_models:Array(String)}) AS short_usd,
            sumIf(spent, week = 1) - sumIf(spent, week = 2) * 7 / {earlier_days:UInt8} AS spike_usd
        FROM parts
        ARRAY JOIN mapKeys(own_tags) AS key, mapValues(own_tags) AS value
        GROUP BY key, value
    )
SELECT measure.1 AS name, key, value, has_unpriced, measure.2 AS usd
FROM totals
ARRAY JOIN arrayFilter(each -> each.1 IN {measures:Array(String)}, [
    ('tag', tag_usd), ('low_cache_utilization', cache_usd), ('high_output_ratio', output_usd),
    ('premium_concentration', premium_usd), ('spend_spike', spike_usd), ('short_interaction_cost', short_usd)]) AS measure
WHERE if(name = 'tag', found > 0, usd > 0)
ORDER BY usd DESC, key, value
LIMIT {top:UInt64} BY name, key
