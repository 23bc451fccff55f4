-- Spend and waste by project, or if `key` is given by that tag's values. The columns that start with all_ are of all values.
-- Every row has its service, so only two other tags at once need the rows for each set of tags.
WITH
    {key:String} = '' OR {key:String} = {service_tag:String} AS is_in_filter,
    {tag_key:String} = '' OR {tag_key:String} = {service_tag:String} AS is_in_key
SELECT
    multiIf({key:String} = '', toString(project), is_in_filter, toString(service), tags[{key:String}]) AS name,
    sum(u.cost_usd) AS cost_usd, sum(u.billed_usd) AS billed_usd, sum(u.wasted_usd) AS wasted_usd, max(warned_at) AS last_warning,
    [sum(rows), sum(unpriced_rows), sumIf(rows, source = 'live'), sum(unknown_waste_calls)] AS counts,
    count() OVER () AS all_names, sumForEach(counts) OVER () AS all_counts, sumForEach([cost_usd, billed_usd, wasted_usd]) OVER () AS all_usd
FROM summed_usage AS u
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND name != '' AND (
    is_in_filter AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String}
    OR NOT is_in_filter AND is_in_key AND startsWith(label, concat({key:String}, '=')) AND ({tag_key:String} = '' OR service = {tag_value:String})
    OR NOT is_in_filter AND NOT is_in_key AND label = '*' AND tags[{tag_key:String}] = {tag_value:String})
GROUP BY name
ORDER BY cost_usd DESC, name
LIMIT {limit:UInt64}
