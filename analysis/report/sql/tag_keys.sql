-- The keys of the tags, by the dollars that carry them.
SELECT key
FROM summed_usage
ARRAY JOIN mapKeys(tags) AS key
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String}))
    AND if({tag_key:String} = '', label NOT IN ('', '*', '+'), label = '*' AND tags[{tag_key:String}] = {tag_value:String})
GROUP BY key
ORDER BY sum(cost_usd) DESC, key
LIMIT {limit:UInt64}
