-- The days of some imports, and those under which others have the same generations.
SELECT DISTINCT day FROM stored_import_rows WHERE project = {project:String} AND import_id IN {rows_ids:Array(String)}
UNION DISTINCT
SELECT DISTINCT day FROM stored_import_rows
WHERE project = {project:String} AND notEmpty({others:Array(String)}) AND import_id IN {others:Array(String)} AND bucket_seconds = 1
    AND cityHash64(id) IN (
        SELECT cityHash64(id) FROM stored_import_rows
        WHERE project = {project:String} AND import_id IN {rows_ids:Array(String)} AND bucket_seconds = 1)
