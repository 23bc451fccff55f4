INSERT INTO summed_findings (
    version, project, day, signal, service, first_at, last_at, usd, unpriced_tokens, example, by_tag, calls, executions, requests,
    gaps, details)
WITH arrayMap((name, value) -> concat(name, '\0', value), mapKeys(tags), mapValues(tags)) AS names
SELECT
    {version:UInt64}, {project:String}, day, 'repeated_request', service, min(timestamp), max(timestamp), sum(usd),
    sum(unpriced_tokens), argMax(execution_id, (timestamp, execution_id)),
    sumMap(names, arrayMap(name -> usd, names), arrayMap(name -> unpriced_tokens, names)), groupArray((execution_id, id, usd)),
    groupUniqArray(cityHash64(execution_id)), groupUniqArray(request_hash), groupArray(gap_seconds),
    toJSONString(groupUniqArray(toString(model)))
FROM repeated_calls(
    project = {project:String}, since = {since:Date}, until = {until:Date}, service_tag = {service_tag:String},
    lookback_days = {lookback_days:UInt16}, min_executions = {min_executions:UInt8})
WHERE day IN {days:Array(Date)}
GROUP BY day, service
