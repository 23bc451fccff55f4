-- More `offers` for savings.sql.
SELECT execution_id, id, false, concat('shared_prefix', if(service = '', '', ':'), service), 'shared_prefix', '', usd
FROM unshared_prefix_calls(
    project = {project:String}, since = {since:Date}, until = {until:Date}, service_tag = {service_tag:String},
    min_conversations = {min_conversations:UInt32}, unread_share = {unread_share:Float64})
WHERE has({shared_prefix_services:Array(String)}, service)
