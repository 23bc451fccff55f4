-- The costliest services, teams and models of all the projects together.
SELECT part.1 AS dimension, project, part.2 AS value
FROM summed_usage
ARRAY JOIN if(
    label = '', [('service', toString(service)), ('model', transform(toString(model), {stored:Array(String)}, {listed:Array(String)}))],
    [('team', tags['team'])]) AS part
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND (label = '' OR startsWith(label, 'team=')) AND value != ''
GROUP BY dimension, project, value
ORDER BY sum(cost_usd) DESC, project, value
LIMIT {limit:UInt64} BY dimension
