-- Signatures by dollars, those that reached warning first: one signature, or all if it is empty.
-- `trend` counts the detections that opened in each bucket of `step` seconds, and `warned_trend` those not at info.
WITH intDiv(toInt64(toUnixTimestamp(active_from)) - {start:Int64}, {step:Int64}) AS bucket
SELECT
    signature,
    any(d.rule) AS rule,
    argMax(d.severity, indexOf(['info', 'warning', 'critical'], d.severity)) AS severity,
    argMax(execution_id, (d.severity != 'info', d.updated_at, d.id)) AS latest_execution,
    sum(d.wasted_usd) AS wasted_usd,
    max(d.waste_is_partial) AS waste_is_partial,
    sum(d.estimated_burn) AS estimated_burn,
    max(d.has_unpriced) AS has_unpriced,
    uniqExact(execution_id) AS executions,
    uniqExactIf(execution_id, d.severity != 'info') AS warned_executions,
    min(opened_at) AS first_seen,
    max(updated_at) AS last_seen,
    sumMap(map(bucket, 1)) AS trend,
    sumMap(map(bucket, toUInt8(d.severity != 'info'))) AS warned_trend,
    count() OVER () AS total
FROM period_detections(project = {project:String}, since = {since:Date}, until = {until:Date}) AS d
WHERE {signature:String} = '' OR signature = {signature:String}
GROUP BY signature
ORDER BY warned_executions = 0, wasted_usd DESC, estimated_burn DESC, signature
LIMIT {limit:UInt64} OFFSET {offset:UInt64}
