-- Spend and waste in buckets of `step` seconds. Waste lies at the time of the call that was wasted.
SELECT
    intDiv(toInt64(toUInt16(day)) * 86400 + minute * 60 - {start:Int64}, {step:Int64}) AS bucket, sum(cost) AS cost_usd,
    sum(wasted) AS wasted_usd, max(unpriced > 0) AS has_unpriced, max(source = 'live') AS has_live_calls
FROM
(
    SELECT day, source, if({step:Int64} < 86400, by_minute, ([0], [rows], [unpriced_rows], [cost_usd], [wasted_usd])) AS minutes
    FROM summed_usage
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String}
)
ARRAY JOIN minutes.1 AS minute, minutes.3 AS unpriced, minutes.4 AS cost, minutes.5 AS wasted
GROUP BY bucket
