-- Problems by dollars, those that reached warning first: one problem, or all if it is empty.
-- The symptoms of a problem burn the same calls, so an execution's burn is its largest symptom's, or what all have wasted.
-- `trend` counts the detections that opened in each bucket of `step` seconds, and `warned_trend` those not at info.
SELECT
    problem,
    ['info', 'warning', 'critical'][max(e.gravity)] AS severity,
    argMax(execution_id, (e.gravity > 1, e.last_seen, execution_id)) AS latest_execution,
    sum(e.wasted) AS wasted_usd,
    max(e.is_partial) AS waste_is_partial,
    sum(greatest(arrayMax(e.symptoms.4), e.wasted)) AS estimated_burn,
    max(e.unpriced) AS has_unpriced,
    count() AS executions,
    countIf(e.gravity > 1) AS warned_executions,
    min(e.first_seen) AS first_seen,
    max(e.last_seen) AS last_seen,
    -- Signatures, with the executions, waste, burn and warnings of each.
    sumMap(e.symptoms.1, arrayMap(n -> toUInt64(1), e.symptoms.2), e.symptoms.3, e.symptoms.4, e.symptoms.5) AS symptoms,
    sumMap(e.trend) AS trend,
    sumMap(e.warned_trend) AS warned_trend,
    count() OVER () AS total
FROM
(
    WITH intDiv(toInt64(toUnixTimestamp(active_from)) - {start:Int64}, {step:Int64}) AS bucket
    SELECT
        problem, execution_id, max(indexOf(['info', 'warning', 'critical'], toString(severity))) AS gravity,
        sum(wasted_usd) AS wasted, max(waste_is_partial) AS is_partial, max(has_unpriced) AS unpriced,
        min(opened_at) AS first_seen, max(updated_at) AS last_seen,
        sumMap([signature], [toUInt64(1)], [wasted_usd], [estimated_burn], [toUInt64(severity != 'info')]) AS symptoms,
        sumMap(map(bucket, 1)) AS trend,
        sumMap(map(bucket, toUInt8(severity != 'info'))) AS warned_trend
    FROM period_detections(project = {project:String}, since = {since:Date}, until = {until:Date}) AS d
    WHERE {problem:String} = '' OR problem = {problem:String}
    GROUP BY problem, execution_id
) AS e
GROUP BY problem
ORDER BY warned_executions = 0, wasted_usd DESC, waste_is_partial DESC, estimated_burn DESC, problem
LIMIT {limit:UInt64} OFFSET {offset:UInt64}
