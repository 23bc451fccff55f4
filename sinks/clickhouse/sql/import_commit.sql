-- An import's rows that are new, or fuller than the stored ones. A generation keeps the time under which it is stored,
-- because rows merge only within a day. An undo can uncover an equal row that missed a repricing, so it replaces those too.
INSERT INTO stored_usage
WITH sipHash128(layout, id, bucket_seconds, grouped_by) AS row_key
SELECT new.* EXCEPT (key) REPLACE (if(stored.found, stored.stored_time, new.timestamp) AS timestamp)
FROM
(
    SELECT *, row_key AS key
    FROM stored_import_rows FINAL
    WHERE project = {project:String} AND import_id = {import_id:String}
        AND NOT throwIf((
            SELECT count() FROM stored_import_rows FINAL WHERE project = {project:String} AND import_id = {import_id:String}
        ) < {rows:UInt64})
) AS new
LEFT JOIN
(
    SELECT row_key AS stored_key, timestamp AS stored_time, fullness AS stored_fullness, true AS found
    FROM stored_usage FINAL
    WHERE project = {project:String} AND cityHash64(id) IN (
        SELECT cityHash64(id) FROM stored_import_rows WHERE project = {project:String} AND import_id = {import_id:String})
) AS stored ON stored.stored_key = new.key
WHERE NOT stored.found OR new.fullness > stored.stored_fullness OR ({restoring:Bool} AND new.fullness = stored.stored_fullness)
SETTINGS min_insert_block_size_rows = 100000, max_block_size = 8192, max_threads = 1, max_insert_threads = 1,
    max_compress_block_size = 65536, optimize_on_insert = 0
