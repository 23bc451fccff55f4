SELECT problem, uniqExactIf(execution_id, execution_id != '') AS executions, sum(d.wasted_usd) AS wasted_usd,
    arraySort(groupUniqArray(100)(signature)) AS signatures
FROM detections AS d
WHERE project = {project:String} AND severity != 'info'
GROUP BY problem
