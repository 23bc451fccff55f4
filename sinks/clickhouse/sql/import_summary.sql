-- A staged file, row by row against what is stored.
WITH
    sipHash128(layout, id, bucket_seconds, grouped_by) AS row_key,
    -- All but the fullest copy of a call. A short hash finds the few ids that are worth sorting.
    lesser_copies AS
    (
        SELECT copy FROM staged_usage
        WHERE import_id = {staging_id:String} AND copy != 0 AND cityHash64(id) IN (
            SELECT cityHash64(id) FROM staged_usage WHERE import_id = {staging_id:String} AND copy != 0
            GROUP BY ALL HAVING count() > 1)
        QUALIFY copy > min(copy) OVER (PARTITION BY id, bucket_seconds)
    )
SELECT
    lower(substring(hex(sipHash128(sum(sipHash64(key, new.timestamp, new.fullness)))), 1, 12)) AS import_id,
    count() AS rows,
    countIf(NOT stored.found) AS added,
    countIf(stored.found AND new.fullness > stored.fullness) AS replaced,
    rows - added - replaced AS unchanged,
    minOrNull(day) AS first_day,
    maxOrNull(day) AS last_day,
    ifNull(sumIf(new.cost_usd, priced), 0) AS cost_usd,
    sum(new.reported_cost_usd) AS reported_cost_usd,
    ifNull(sum(coalesce(new.reported_cost_usd, if(priced, new.cost_usd, NULL))), 0) AS billed_usd,
    countIf(NOT priced) AS unpriced_rows,
    arraySort(groupUniqArrayIf(100)(model, NOT priced)) AS unpriced_models
FROM
(
    SELECT
        row_key AS key, timestamp, toDate(timestamp) AS day, model, priced, cost_usd, reported_cost_usd, fullness
    FROM staged_usage AS s FINAL
    WHERE s.import_id = {staging_id:String}
        AND NOT throwIf((SELECT sum(file_rows) FROM staged_usage WHERE import_id = {staging_id:String}) < {file_rows:UInt64})
        AND copy NOT IN lesser_copies
) AS new
LEFT JOIN
(
    SELECT row_key AS key, fullness, true AS found
    FROM stored_usage FINAL
    WHERE project = {project:String} AND cityHash64(id) IN (
        SELECT cityHash64(id) FROM staged_usage WHERE import_id = {staging_id:String})
) AS stored USING key
SETTINGS max_block_size = 8192, max_threads = 2
