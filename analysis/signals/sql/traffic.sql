-- For each service with calls since `first_day`: whether they give each signal across executions anything to judge.
SELECT
    service, max(part.requests) AS has_requests, max(part.starts) AS has_starts,
    ifNull(dateDiff('hour', min(first_priced_at), max(last_priced_at)), 0) AS hours, sum(runs) AS executions,
    uniqUpToIf(2)(day, release, runs > 0) > 1 AS has_days_or_releases
FROM
(
    SELECT
        toString(service) AS service, day, has_requests AND day >= {first_day:Date} AS requests,
        has_starts AND day >= {first_day:Date} AS starts, first_priced_at, last_priced_at, 0. AS runs, '' AS release,
        (cost_usd > 0 OR has_unpriced_input) AND day >= {first_day:Date} AS has_calls
    FROM summed_usage
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = '' AND source = 'live'
    UNION ALL
    SELECT service, day, 0, 0, NULL, NULL, sums[1], release, 0 FROM summed_runs
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String}))
    UNION ALL
    SELECT tags[{service_tag:String}], day, 0, 0, NULL, NULL, 1, concat(tags['release'], tags['version']), 0 FROM summed_executions
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND is_split AND cost_usd > 0
) AS part
GROUP BY service
HAVING max(has_calls)
