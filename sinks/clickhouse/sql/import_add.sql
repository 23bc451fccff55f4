-- `import_commit.sql` for an import that has no row in common with what is stored, and so nothing to compare.
-- FINAL leaves one row for each key, so the insert need not look for more.
INSERT INTO stored_usage
SELECT *
FROM stored_import_rows FINAL
WHERE project = {project:String} AND import_id = {import_id:String}
    AND NOT throwIf((
        SELECT count() FROM stored_import_rows FINAL WHERE project = {project:String} AND import_id = {import_id:String}
    ) < {rows:UInt64})
SETTINGS min_insert_block_size_rows = 100000, max_block_size = 8192, max_threads = 2, max_insert_threads = 1,
    max_compress_block_size = 65536, optimize_on_insert = 0
