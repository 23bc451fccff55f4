-- An import's rows that are new only by their key or workspace: a row of another import that this one lacks has the
-- same time and counts.
WITH
    sipHash128(layout, id, bucket_seconds, grouped_by) AS row_key,
    sipHash128(
        layout, bucket_seconds, grouped_by, timestamp, model, service_tier, input_tokens, output_tokens, cache_read_tokens
    ) AS content,
    buckets AS
    (
        SELECT import_id, row_key AS key, content AS usage, owner, cost_usd
        FROM stored_import_rows FINAL
        WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND bucket_seconds > 1
            AND input_tokens + output_tokens > 0
    )
SELECT
    count() AS rows,
    ifNull(sum(cost_usd), 0) AS cost_usd,
    arraySort(groupUniqArray(5)(stored_name)) AS stored_under,
    arraySort(groupUniqArray(5)(new_name)) AS now_under
FROM
(
    SELECT usage, owner AS new_name, cost_usd
    FROM buckets
    WHERE import_id = {rows_id:String} AND owner != '' AND NOT has({names:Array(String)}, owner)
        AND key NOT IN (SELECT key FROM buckets WHERE import_id IN {others:Array(String)})
) AS new
LEFT SEMI JOIN
(
    SELECT usage, owner AS stored_name
    FROM buckets
    WHERE import_id IN {others:Array(String)} AND key NOT IN (SELECT key FROM buckets WHERE import_id = {rows_id:String})
) AS stored USING (usage)
