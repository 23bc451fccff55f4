INSERT INTO summed_findings (
    version, project, day, signal, service, first_at, last_at, usd, unpriced_tokens, example, by_tag, calls, executions, details)
SELECT
    {version:UInt64}, {project:String}, day, 'shared_prefix', service, first_at, last_at, usd, unpriced_tokens, example, by_tag,
    calls, executions, toJSONString((prefix, length(calls), latest, recent_from))
FROM unshared_prefix_days(
    project = {project:String}, since = {since:Date}, until = {until:Date}, service_tag = {service_tag:String},
    min_conversations = {min_conversations:UInt32}, unread_share = {unread_share:Float64})
WHERE day IN {days:Array(Date)}
