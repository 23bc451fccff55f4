-- More `offers` for savings.sql.
SELECT execution_id, id, false, concat('repeated_request', if(service = '', '', ':'), service), 'repeated_request', '', usd
FROM repeated_calls(
    project = {project:String}, since = {since:Date}, until = {until:Date}, service_tag = {service_tag:String},
    lookback_days = {lookback_days:UInt16}, min_executions = {min_executions:UInt8})
WHERE has({repeated_request_services:Array(String)}, service)
