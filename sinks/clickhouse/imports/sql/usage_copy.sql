-- Some days of a project's imports under a new version. Of the rows that match, the fullest is taken, and then that of
-- the import that is named first. A generation matches whatever its day, so the rows of other days compete too.
-- Small blocks and few threads keep the memory of a large import low.
INSERT INTO stored_usage
WITH
    sipHash128(layout, id, bucket_seconds, grouped_by) AS row_key,
    indexOf({rows_ids:Array(String)}, toString(r.import_id)) AS place,
    toUInt16(65536 - place) AS precedence
SELECT * REPLACE ({import_ids:Array(String)}[place] AS import_id, {version:UInt64} AS version)
FROM stored_import_rows AS r FINAL
WHERE project = {project:String} AND r.import_id IN {rows_ids:Array(String)} AND day IN {days:Array(Date)}
    AND (length({rows_ids:Array(String)}) = 1 OR sipHash128(row_key, precedence) IN (
        SELECT sipHash128(row_key, toUInt16(max(bitShiftLeft(fullness, 16) + precedence)))
        FROM stored_import_rows AS r
        WHERE project = {project:String} AND r.import_id IN {rows_ids:Array(String)} AND cityHash64(id) IN (
            SELECT cityHash64(id) FROM stored_import_rows AS r
            WHERE project = {project:String} AND r.import_id IN {rows_ids:Array(String)} AND day IN {days:Array(Date)})
        GROUP BY row_key))
SETTINGS min_insert_block_size_rows = 100000, max_block_size = 8192, max_threads = 2, max_insert_threads = 1,
    max_compress_block_size = 65536, optimize_on_insert = 0
