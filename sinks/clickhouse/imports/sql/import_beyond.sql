-- How many of an import's rows a staged file has no match for.
WITH sipHash128(layout, id, bucket_seconds, grouped_by) AS row_key
SELECT count() AS rows
FROM stored_import_rows
WHERE project = {project:String} AND import_id = {rows_id:String}
    AND row_key NOT IN (SELECT row_key FROM staged_usage WHERE import_id = {staging_id:String})
