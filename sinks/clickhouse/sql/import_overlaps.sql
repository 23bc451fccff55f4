-- The other imports that have any of this one's rows, oldest first.
WITH sipHash128(layout, id, bucket_seconds, grouped_by) AS row_key
SELECT import_id
FROM stored_imports FINAL
WHERE project = {project:String} AND import_id != {import_id:String} AND import_id IN (
    SELECT import_id FROM stored_import_rows
    WHERE project = {project:String} AND row_key IN (
        SELECT row_key FROM stored_import_rows WHERE project = {project:String} AND import_id = {import_id:String}))
ORDER BY imported_at
