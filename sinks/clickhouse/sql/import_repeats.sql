-- Staged rows that are new only by their key or workspace: a stored row that the file lacks has the same time and counts.
WITH
    sipHash128(layout, id, bucket_seconds, grouped_by) AS row_key,
    sipHash128(
        layout, bucket_seconds, grouped_by, timestamp, model, service_tier, input_tokens, output_tokens, cache_read_tokens
    ) AS content,
    arrayStringConcat(arraySort(arrayMap((k, v) -> concat(k, '=', v), mapKeys(tags), mapValues(tags))), ' ') AS names
SELECT
    count() AS rows,
    ifNull(sumIf(cost_usd, priced), 0) AS cost_usd,
    arraySort(groupUniqArray(5)(stored_names)) AS stored_under,
    arraySort(groupUniqArray(5)(new_names)) AS now_under
FROM
(
    SELECT content AS usage, names AS new_names, cost_usd, priced
    FROM staged_usage FINAL
    WHERE import_id = {staging_id:String} AND copy = 0 AND notEmpty(tags) AND input_tokens + output_tokens > 0
        AND row_key NOT IN (
            SELECT row_key FROM stored_usage
            WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND bucket_seconds > 1)
) AS new
LEFT SEMI JOIN
(
    SELECT content AS usage, names AS stored_names
    FROM stored_usage FINAL
    WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND bucket_seconds > 1
        AND row_key NOT IN (SELECT row_key FROM staged_usage WHERE import_id = {staging_id:String} AND copy = 0)
) AS stored USING (usage)
