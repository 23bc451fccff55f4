-- The rows of the view shared_prefix, from the stored days.
WITH sumMap(p.by_tag) AS all_tags, argMax(p.prefix, (p.usd, p.unpriced, start_hash)) AS costliest
SELECT
    service, min(p.first_at) AS first_at, max(p.last_at) AS last_at, sum(p.usd) AS usd, sum(p.calls) AS calls,
    uniqExactArrayMerge(p.executions) AS executions,
    arrayMap(tag -> replaceOne(tag, '\0', '='), arrayFilter(
        (tag, part, tokens) -> if(usd > 0, part * 10 >= usd * 9, tokens * 10 >= unpriced_tokens * 9), all_tags.1, all_tags.2, all_tags.3)) AS tags,
    costliest.1 AS model, costliest.2 AS start_tokens, costliest.3 AS example, costliest.4 AS tools_vary, costliest.5 AS system_varies,
    costliest.6.1 AS variable_kind, costliest.6.2 AS variable_character, costliest.7 AS is_unmarked, sum(p.unpriced) AS unpriced_tokens
FROM
(
    WITH
        JSONExtract(details, 'Tuple(String, UInt64, UInt64, UInt64, UInt64, UInt64, UInt64, Array(UInt64), Array(Tuple(String, UInt64, String)))') AS d,
        sumForEach(d.8) AS changes
    SELECT
        service, d.2 AS start_hash, min(f.first_at) AS first_at, max(f.last_at) AS last_at, sum(f.usd) AS usd,
        sum(unpriced_tokens) AS unpriced, sum(d.3) AS calls, uniqExactArrayState(f.executions) AS executions, sumMap(f.by_tag) AS by_tag,
        (
            d.1, max(d.4), argMax(example, f.last_at), toBool(max(d.6) > 0), toBool(max(d.7) > 0),
            max(d.9)[indexOf(changes, arrayMax(changes)) * (arrayMax(changes) > 0)], toBool(sum(d.5) * 2 > calls)) AS prefix
    FROM summed_findings AS f
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND signal = 'shared_prefix'
    GROUP BY service, d.1, start_hash
) AS p
GROUP BY service
