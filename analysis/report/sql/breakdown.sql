-- The cost of each tag since `first_day`, and the tags behind each signal that fires.
-- The parameters that end in _models name the models that drive a signal. A spike is judged from the period's start.
WITH totals AS
(
    WITH if(day >= {first_day:Date}, cost_usd, 0) AS cost, {newest:Date} - day AS age
    SELECT
        key, value, sumIf(rows, day >= {first_day:Date}) AS found, sumIf(unpriced_rows, day >= {first_day:Date}) > 0 AS has_unpriced,
        sum(cost) AS tag_usd,
        sumIf(cost, model IN {cache_models:Array(String)}) AS cache_usd,
        sumIf(cost, model IN {output_models:Array(String)}) AS output_usd,
        sumIf(cost, model IN {premium_models:Array(String)}) AS premium_usd,
        sumIf(short_cost_usd, day >= {first_day:Date} AND model IN {short_models:Array(String)}) AS short_usd,
        sumIf(cost_usd, age BETWEEN 0 AND 6) - sumIf(cost_usd, age BETWEEN 7 AND 13) * 7 / {earlier_days:UInt8} AS spike_usd
    FROM summed_usage
    ARRAY JOIN mapKeys(tags) AS key, mapValues(tags) AS value
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String}))
        AND if({tag_key:String} = '', label NOT IN ('', '*', '+'), label = '*' AND tags[{tag_key:String}] = {tag_value:String})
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
