-- For each service and hour: the executions that began, and what they cost.
SELECT service, min(began) AS first_at, count() AS executions, toFloat64(sum(spent)) AS usd
FROM
(
    SELECT toFloat64(assumeNotNull(min(first_seen))) AS began, toString(tags[{service_tag:String}]) AS service, sum(cost_usd) AS spent
    FROM summed_executions
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND calls > 0 AND service IN {services:Array(String)}
    GROUP BY execution_hash, service
)
-- The moments at which periods begin and end divide their hours.
GROUP BY service, floor(began / 3600), arrayCount(moment -> moment < began, {moments:Array(Float64)})
