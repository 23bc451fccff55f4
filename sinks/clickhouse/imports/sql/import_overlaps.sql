-- The imports that have any of this one's rows, itself included.
WITH sipHash128(layout, id, bucket_seconds, grouped_by) AS row_key
SELECT DISTINCT import_id AS rows_id
FROM stored_import_rows
WHERE project = {project:String} AND row_key IN (
    SELECT row_key FROM stored_import_rows WHERE project = {project:String} AND import_id = {rows_id:String})
