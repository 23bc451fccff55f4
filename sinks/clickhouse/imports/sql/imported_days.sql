-- What a project's exports cost on each day, and whether it has live calls that they have to be set against.
SELECT day, sum(ifNull(i.cost_usd, 0)) AS cost_usd, day IN (SELECT day FROM stored_events WHERE project = {project:String}) AS has_calls
FROM imported_usage AS i
WHERE project = {project:String}
GROUP BY day
SETTINGS max_block_size = 8192, max_threads = 2
