-- A staged file, row by row against the imports that count, the foremost first.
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
    -- The first is its id. The others are those that a release before 0.3 gave it when it stored each row twice, or thrice.
    arrayMap(total -> lower(substring(hex(sipHash128(total)), 1, 12)), [
        sum(sipHash64(key, new.timestamp, new.fullness)),
        sum(sipHash64(key, new.timestamp, new.fullness * 2)),
        sum(sipHash64(key, new.timestamp, new.fullness * 3))]) AS ids,
    hex(sum(sipHash64(key, new.timestamp, new.fullness, details))) AS rows_hash,
    toBool(max(stored.found AND (stored.first_day != day OR stored.last_day != day))) AS moves_calls,
    count() AS rows,
    countIf(NOT stored.found) AS added,
    countIf(stored.found AND (new.fullness > stored.fullness OR (new.fullness = stored.fullness AND day != stored.counted_day))) AS replaced,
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
        row_key AS key, timestamp, toDate(timestamp) AS day, model, priced, cost_usd, reported_cost_usd, fullness,
        sipHash64(model, tags, service_tier, speed, reasoning_tokens, ifNull(reported_cost_usd, -1)) AS details
    FROM staged_usage AS s FINAL
    WHERE s.import_id = {staging_id:String}
        AND NOT throwIf((SELECT sum(file_rows) FROM staged_usage WHERE import_id = {staging_id:String}) < {file_rows:UInt64})
        AND copy NOT IN lesser_copies
) AS new
LEFT JOIN
(
    WITH bitShiftLeft(r.fullness, 16) + toUInt16(65536 - indexOf({others:Array(String)}, toString(import_id))) AS precedence
    SELECT
        row_key AS key, bitShiftRight(max(precedence), 16) AS fullness, argMax(day, precedence) AS counted_day,
        min(day) AS first_day, max(day) AS last_day, true AS found
    FROM stored_import_rows AS r
    WHERE project = {project:String} AND notEmpty({others:Array(String)}) AND import_id IN {others:Array(String)}
        AND cityHash64(id) IN (SELECT cityHash64(id) FROM staged_usage WHERE import_id = {staging_id:String})
    GROUP BY key
) AS stored USING key
SETTINGS max_block_size = 8192, max_threads = 2
