-- Spend and waste in buckets of `step` seconds. Waste lies at the time of the call that was wasted.
WITH claimed AS
(
    SELECT execution_id, event_id AS id, updated_at, usd
    FROM claims
    WHERE project = {project:String} AND toDate(updated_at) >= {since:Date}
)
SELECT
    intDiv(toInt64(toUnixTimestamp(part.at)) - {start:Int64}, {step:Int64}) AS bucket,
    sum(part.cost) AS cost_usd,
    sum(part.wasted) AS wasted_usd
FROM
(
    SELECT timestamp AS at, ifNull(cost_usd, 0) AS cost, toDecimal128(0, 12) AS wasted
    FROM usage
    WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date}
    UNION ALL
    SELECT ifNull(times.at, claimed.updated_at), toDecimal128(0, 12), claimed.usd
    FROM claimed
    LEFT JOIN
    (
        SELECT execution_id, id, toNullable(timestamp) AS at
        FROM calls
        WHERE project = {project:String} AND (execution_id, id) IN (SELECT execution_id, id FROM claimed)
    ) AS times USING (execution_id, id)
) AS part
WHERE toDate(part.at) BETWEEN {since:Date} AND {until:Date}
GROUP BY bucket
