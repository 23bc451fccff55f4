-- Each problem of each service, as a whole and by service, team and model. Values that are not `named` are `other`.
SELECT
    problem, service, part.1 AS dimension,
    if(part.2 = '' OR concat(dimension, '/', project, '/', part.2) IN {named:Array(String)}, part.2, {other:String}) AS value,
    sum(net_usd) AS avoidable
FROM counted
ARRAY JOIN [
    ('project', ''), ('service', toString(service)), ('team', tags['team']),
    ('model', transform(toString(model), {stored:Array(String)}, {listed:Array(String)}))] AS part
GROUP BY problem, service, dimension, value
