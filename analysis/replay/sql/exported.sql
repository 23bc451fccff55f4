SELECT tags[{service_tag:String}] AS service, sum(ifNull(requests, 0)) AS calls, toFloat64(sum(ifNull(cost_usd, 0))) AS usd
FROM export_spend
WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND tags[{tag_key:String}] = {tag_value:String}
GROUP BY service
HAVING sum(input_tokens + output_tokens) > 0 OR calls > 0 OR usd > 0
