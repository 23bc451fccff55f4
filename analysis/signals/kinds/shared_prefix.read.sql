-- The rows of the view shared_prefix, from the stored days.
WITH sumMap(f.by_tag) AS all_tags, argMax((stored.3, f.example), (is_in_use, f.usd, f.unpriced_tokens, stored.1)) AS chosen, chosen.1 AS d
SELECT
    service, min(f.first_at) AS first_at, max(f.last_at) AS last_at, sum(f.usd) AS usd, sum(stored.2) AS calls,
    uniqExactArray(f.executions) AS executions,
    arrayMap(tag -> replaceOne(tag, '\0', '='), arrayFilter(
        (tag, part, tokens) -> if(usd > 0, part * 10 >= usd * 9, tokens * 10 >= unpriced_tokens * 9), all_tags.1, all_tags.2, all_tags.3)) AS tags,
    d.1 AS model, d.2 AS start_tokens, chosen.2 AS example, d.3 AS tools_vary, d.4 AS system_varies, d.5 AS variable_kind,
    d.6 AS variable_character, d.7 AS is_unmarked, sum(f.unpriced_tokens) AS unpriced_tokens, d.8 AS from_character, d.9 AS to_character,
    d.10 AS is_head_unread
FROM
(
    SELECT
        service, first_at, last_at, usd, unpriced_tokens, example, by_tag, executions,
        -- In the order of shared_prefix.store.sql.
        JSONExtract(details, 'Tuple(UInt64, UInt64, Tuple(String, UInt64, Bool, Bool, String, UInt64, Bool, UInt64, UInt64, Bool), Int64)') AS stored,
        toUnixTimestamp64Micro(last_at) >= argMax(stored.4, (last_at, stored.1)) OVER (PARTITION BY service) AS is_in_use
    FROM summed_findings
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND signal = 'shared_prefix'
) AS f
GROUP BY service
