SELECT execution_id, sum(d.wasted_usd) AS wasted_usd, max(d.waste_is_partial) AS waste_is_partial
FROM period_detections(project = {project:String}, since = {since:Date}, until = {until:Date}) AS d
WHERE execution_id IN {executions:Array(String)}
GROUP BY execution_id
