SELECT execution_id, sum(d.wasted_usd) AS wasted_usd
FROM detections AS d
WHERE project = {project:String} AND execution_id IN {executions:Array(String)}
    AND toDate(opened_at) BETWEEN {since:Date} AND {until:Date}
GROUP BY execution_id
