INSERT INTO summed_findings (
    version, project, day, signal, service, first_at, last_at, usd, unpriced_tokens, example, by_tag, calls, executions, details)
WITH arrayMap((name, value) -> concat(name, '\0', value), mapKeys(tags), mapValues(tags)) AS names
SELECT
    {version:UInt64}, {project:String}, day, 'shared_prefix', service, min(timestamp), max(timestamp), sum(usd),
    sum(unpriced_tokens), argMax(execution_id, (timestamp, execution_id)),
    sumMap(names, arrayMap(name -> usd, names), arrayMap(name -> unpriced_tokens, names)), groupArray((execution_id, id, usd)),
    groupUniqArray(cityHash64(execution_id)),
    -- In the order in which shared_prefix.read.sql takes them.
    toJSONString((
        toString(model), start_hash, count(), max(start_tokens), countIf(is_unmarked), uniqExact(sent_tools_hash) - 1,
        uniqExact(sent_system_hash) - 1, arrayMap(count -> count - 1, uniqExactForEach(system_variables.3)), max(system_variables)))
FROM unshared_prefix_calls(
    project = {project:String}, since = {since:Date}, until = {until:Date}, service_tag = {service_tag:String},
    min_conversations = {min_conversations:UInt32}, unread_share = {unread_share:Float64})
WHERE day IN {days:Array(Date)}
GROUP BY day, service, model, start_hash
