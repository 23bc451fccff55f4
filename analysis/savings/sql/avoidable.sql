-- By problem and service, which decide what is muted, and by model and the values of the tags in `keys`.
SELECT problem, service, model, arrayMap(key -> tags[key], {keys:Array(String)}) AS tag_values, sum(net_usd) AS avoidable_usd
FROM counted
GROUP BY problem, service, model, tag_values
