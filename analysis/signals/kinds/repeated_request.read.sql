-- The rows of the view repeated_request, from the stored days.
WITH sumMap(by_tag) AS all_tags
SELECT
    service, min(f.first_at) AS first_at, max(f.last_at) AS last_at, sum(f.usd) AS usd, sum(length(gaps)) AS calls,
    uniqExactArray(f.executions) AS executions, uniqExactArray(f.requests) AS requests,
    quantileExactArray(gaps) AS usual_gap_seconds, quantileExactArray(0.1)(gaps) AS short_gap_seconds,
    arraySort(groupUniqArrayArray(JSONExtract(details, 'Array(String)'))) AS models, argMax(f.example, f.last_at) AS example,
    arrayMap(tag -> replaceOne(tag, '\0', '='), arrayFilter(
        (tag, part, tokens) -> if(usd > 0, part * 10 >= usd * 9, tokens * 10 >= unpriced_tokens * 9), all_tags.1, all_tags.2, all_tags.3)) AS tags,
    sum(f.unpriced_tokens) AS unpriced_tokens
FROM summed_findings AS f
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND signal = 'repeated_request'
GROUP BY service
