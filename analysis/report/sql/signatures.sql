-- Waste counts on the day of the call that was wasted. The columns that start with all_ are over all signatures.
SELECT
    signature, rule, uniqExact(execution_id) AS executions,
    sum(d.wasted_usd) AS wasted_usd, sum(d.estimated_burn) AS estimated_burn, max(d.waste_is_partial) AS waste_is_partial,
    sum(sum(d.wasted_usd)) OVER () AS all_wasted_usd, max(max(d.waste_is_partial)) OVER () AS all_waste_is_partial
FROM period_detections(project = {project:String}, since = {since:Date}, until = {until:Date}) AS d
GROUP BY signature, rule
ORDER BY wasted_usd DESC, waste_is_partial DESC, estimated_burn DESC, signature
LIMIT {top:UInt64}
