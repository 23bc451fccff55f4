-- What the dollars of a period leave out.
SELECT
    arraySort(groupUniqArrayIf(toString(model), unpriced_rows > 0)) AS models, arraySort(groupUniqArrayArray(unpriced_fees)) AS fees,
    sum(unpriced_tokens) AS tokens, sum(upper_bound_calls) AS upper_bounds,
    if(countIf(unpriced_rows > 0 AND unpriced_calls IS NULL) > 0, NULL, sum(ifNull(unpriced_calls, 0))) AS unknown_calls
FROM summed_usage
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = '' AND (project != {pool:String} OR source != 'live')
