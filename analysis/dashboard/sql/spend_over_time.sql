-- Spend and waste in buckets of `step` seconds. Waste lies at the time of the call that was wasted.
WITH (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String} AS is_wanted
SELECT
    intDiv(toInt64(toUInt16(day)) * 86400 + minute * 60 - {start:Int64}, {step:Int64}) AS bucket, sum(cost) AS cost_usd,
    sum(wasted) AS wasted_usd, max(unpriced > 0) AS has_unpriced, max(source = 'live') AS has_live_calls,
    max(unknown_waste_calls > 0) AS has_unknown_waste
FROM
(
    SELECT day, source, minute, unpriced, cost, wasted, unknown_waste_calls
    FROM summed_usage
    ARRAY JOIN by_minute.1 AS minute, by_minute.3 AS unpriced, by_minute.4 AS cost, by_minute.5 AS wasted
    WHERE {step:Int64} < 86400 AND is_wanted
    UNION ALL
    SELECT day, source, 0, unpriced_rows, cost_usd, wasted_usd, unknown_waste_calls FROM summed_usage WHERE {step:Int64} >= 86400 AND is_wanted
)
GROUP BY bucket
