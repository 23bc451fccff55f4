-- For each provider: how much of what exports add could be the same models' live calls of those days in other projects.
WITH
    (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AS is_read,
    (project, provider) IN (SELECT project, provider FROM summed_usage WHERE is_read AND label = '+') AS has_export
SELECT provider, sum(overlap) AS usd, arraySort(groupUniqArrayArray(billed)) AS billed_in, arraySort(groupUniqArrayArray(called)) AS called_in
FROM
(
    SELECT
        provider, groupUniqArrayIf(toString(project), source = 'export') AS billed, groupUniqArrayIf(toString(project), source = 'live') AS called,
        least(sumIf(cost_usd, source = 'export'), sumIf(cost_usd, source = 'live')) AS overlap
    FROM summed_usage
    -- An export that is not grouped by model stands against all of the day's calls.
    ARRAY JOIN if(source = 'live', [toString(model_key), ''], [toString(model_key)]) AS key
    WHERE is_read AND label = '' AND (source = 'export' OR NOT has_export)
    GROUP BY day, provider, key
    HAVING overlap > 0
)
GROUP BY provider
ORDER BY provider
