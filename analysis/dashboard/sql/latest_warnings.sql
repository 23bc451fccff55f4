-- The executions that were last at warning or above, each with the detection that holds most of its waste.
SELECT
    execution_id,
    if(countIf(d.severity = 'critical') > 0, 'critical', 'warning') AS severity,
    argMax(d.signature, (d.wasted_usd, d.estimated_burn, d.id)) AS signature,
    argMax(d.note, (d.wasted_usd, d.estimated_burn, d.id)) AS note,
    sum(d.wasted_usd) AS wasted_usd,
    max(d.waste_is_partial) AS waste_is_partial,
    max(d.updated_at) AS last_seen,
    count() OVER () AS total
FROM period_detections(project = {project:String}, since = {since:Date}, until = {until:Date}) AS d
WHERE d.severity != 'info'
GROUP BY execution_id
ORDER BY last_seen DESC, execution_id
LIMIT {limit:UInt64}
