-- The keys of the tags, by the dollars that carry them.
SELECT key, usd
FROM (SELECT sumMap(by_key) AS keys FROM summed_usage WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String})
ARRAY JOIN keys.1 AS key, keys.3 AS usd
ORDER BY usd DESC, key
