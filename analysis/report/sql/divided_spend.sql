-- Spend and waste by project, service, team and model. The values that are not `named` are added up as `other`.
-- What has no team is left out of the teams.
SELECT
    part.1 AS dimension, project,
    if(part.2 = '' OR concat(dimension, '/', project, '/', part.2) IN {named:Array(String)}, part.2, {other:String}) AS value,
    sum(cost_usd) AS spent, sum(wasted_usd) AS wasted
FROM summed_usage
ARRAY JOIN if(
    label = '',
    [('project', ''), ('service', toString(service)), ('model', transform(toString(model), {stored:Array(String)}, {listed:Array(String)}))],
    [('team', tags['team'])]) AS part
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND (label = '' OR (startsWith(label, 'team=') AND tags['team'] != ''))
GROUP BY dimension, project, value
