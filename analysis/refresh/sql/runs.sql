INSERT INTO summed_runs
WITH toFloat64(cost_usd) AS usd
SELECT
    {version:UInt64}, project, day, tags[{service_tag:String}] AS service,
    if(tags['release'] != '', tags['release'], tags['version']) AS release, min(began), max(began), sum(usd),
    sumForEach(arrayConcat([1., log(usd), log(usd) * log(usd)], counts)), sumMap(map(dearest_call.model, toUInt64(1)))
FROM summed_executions
WHERE version = {version:UInt64} AND NOT is_split AND cost_usd > 0
GROUP BY project, day, service, release
