-- Spend in a month and the one before, by project, provider, model and the values of the tags in `keys`.
-- Two tags other than the service need the rows for each set of tags. With one, its rows are also taken off those of the
-- whole project, which leaves what is untagged. The `pool` has copies of other projects' calls, so only its exports count.
WITH arrayFilter(key -> key != {service_tag:String}, {keys:Array(String)}) AS other_keys
SELECT
    project, provider, model, day >= {first_day:Date} AS is_current,
    arrayMap(key -> multiIf(key = {service_tag:String}, toString(service), factor < 0, '', tags[key]), {keys:Array(String)}) AS tag_values,
    sum(cost_usd * factor) AS usd, sum(billed_usd * factor) AS billed, sum(wasted_usd * factor) AS wasted,
    sumIf(cost_usd * factor, source = 'live') AS live_usd, sumIf(rows * factor, source = 'live') > 0 AS has_live,
    sum(unpriced_rows * factor) > 0 AS has_unpriced, sum(unknown_waste_calls * factor) > 0 AS has_unknown_waste
FROM summed_usage
ARRAY JOIN if(label IN ('', '*'), [1], [1, -1]) AS factor
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND (project != {pool:String} OR source != 'live') AND (
    length(other_keys) > 1 AND label = '*'
    OR length(other_keys) <= 1 AND label = ''
    OR length(other_keys) = 1 AND startsWith(label, concat(other_keys[1], '=')))
GROUP BY project, provider, model, is_current, tag_values
HAVING sum(rows * factor) > 0
