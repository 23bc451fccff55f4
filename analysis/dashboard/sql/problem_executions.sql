-- The executions that have one signature, costliest first.
SELECT
    execution_id,
    argMax(d.severity, indexOf(['info', 'warning', 'critical'], d.severity)) AS severity,
    argMax(d.note, (d.severity != 'info', d.updated_at, d.id)) AS note,
    sum(d.wasted_usd) AS wasted_usd,
    sum(d.estimated_burn) AS estimated_burn,
    max(updated_at) AS last_seen,
    count() OVER () AS total
FROM detections AS d
WHERE project = {project:String} AND execution_id != '' AND signature = {signature:String}
    AND toDate(opened_at) BETWEEN {since:Date} AND {until:Date}
GROUP BY execution_id
ORDER BY severity = 'info', wasted_usd DESC, estimated_burn DESC, execution_id
LIMIT {limit:UInt64} OFFSET {offset:UInt64}
