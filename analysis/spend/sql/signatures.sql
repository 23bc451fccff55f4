-- Detections count on the day on which they opened. The last column is over all signatures.
SELECT
    signature, rule, uniqExact(execution_id) AS executions,
    sum(d.wasted_usd) AS wasted_usd, sum(d.estimated_burn) AS estimated_burn,
    sum(sum(d.wasted_usd)) OVER () AS all_wasted_usd
FROM detections AS d
WHERE project = {project:String} AND execution_id != '' AND toDate(opened_at) BETWEEN {since:Date} AND {until:Date}
GROUP BY signature, rule
ORDER BY wasted_usd DESC, estimated_burn DESC, signature
LIMIT {top:UInt64}
