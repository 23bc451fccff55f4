-- The priced executions of some services by release and day, the latest first. `log_usd` adds up the logarithms of their costs.
SELECT service, release, min(began) AS first_at, max(last_began) AS last_at, toUInt64(sum(runs)) AS executions, sum(logs) AS log_usd
FROM
(
    SELECT
        tags[{service_tag:String}] AS service, max(if(tags['release'] != '', tags['release'], tags['version'])) AS release,
        min(e.began) AS began, began AS last_began, 1. AS runs, log(toFloat64(sum(cost_usd))) AS logs
    FROM summed_executions AS e
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND is_split AND cost_usd > 0
    GROUP BY service, execution_id
    UNION ALL
    SELECT service, release, first_at, last_at, sums[1], sums[2] FROM summed_runs
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String}))
)
WHERE service IN {services:Array(String)}
GROUP BY service, release, toDate(began)
ORDER BY last_at DESC, release
