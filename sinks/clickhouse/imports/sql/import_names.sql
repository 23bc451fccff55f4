-- By import, key and day: a hash of the usage, and some of its counts. It leaves out imports that have only the new
-- one's names. OpenAI's exports have ids, which never change, and generations match by their own.
WITH named AS
(
    SELECT *, day, owner FROM stored_import_rows FINAL
    WHERE project = {project:String} AND bucket_seconds > 1 AND layout != 'openai' AND owner != ''
)
SELECT
    import_id AS rows_id, owner AS name, day,
    sum(sipHash64(layout, bucket_seconds, timestamp, model, service_tier, speed, fullness)) AS hash,
    groupUniqArrayArray(8)(arrayFilter(tokens -> tokens > 0, [input_tokens, output_tokens, cache_read_tokens])) AS counts
FROM named
WHERE import_id = {rows_id:String} OR import_id IN (
    SELECT import_id FROM named
    WHERE import_id IN {others:Array(String)} AND owner NOT IN (SELECT owner FROM named WHERE import_id = {rows_id:String}))
GROUP BY rows_id, name, day
