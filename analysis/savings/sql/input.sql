-- For each service: its cost, and that of its input, divided into the fixed start of the prompt and each tool's results.
-- A day in the future, from a wrong clock, is its last only if it has no other.
SELECT
    service, sum(u.input_usd) AS input_usd, sum(u.start_usd) AS start_usd, sumMap(u.by_tool) AS by_tool,
    sum(u.cost_usd) AS cost_usd, min(u.first_at) AS first_at,
    ifNull(maxOrNullIf(u.last_at, day <= today()), max(u.last_at)) AS last_at,
    arraySort(groupUniqArrayArray(u.coding_agents)) AS coding_agents
FROM summed_usage AS u
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String}
    AND source = 'live'
GROUP BY service
ORDER BY service
