-- A staged file, row by row against what is stored.
SELECT
    count() AS rows,
    countIf(NOT stored.found) AS added,
    countIf(stored.found AND new.fullness > stored.fullness) AS replaced,
    rows - added - replaced AS unchanged,
    minOrNull(day) AS first_day,
    maxOrNull(day) AS last_day,
    ifNull(sumIf(new.cost_usd, priced), 0) AS cost_usd,
    sum(new.reported_cost_usd) AS reported_cost_usd,
    countIf(NOT priced) AS unpriced_rows,
    arraySort(groupUniqArrayIf(100)(model, NOT priced)) AS unpriced_models
FROM
(
    SELECT
        sipHash128(layout, id, bucket_seconds, grouped_by) AS key,
        toDate(timestamp) AS day, model, priced, cost_usd, reported_cost_usd, fullness
    FROM staged_usage FINAL
    WHERE import_id = {import_id:String}
    ORDER BY id, bucket_seconds, copy
    LIMIT 1 BY id, bucket_seconds
) AS new
LEFT JOIN
(
    SELECT sipHash128(layout, id, bucket_seconds, grouped_by) AS key, fullness, true AS found
    FROM stored_usage FINAL
    WHERE project = {project:String} AND timestamp BETWEEN
        (SELECT min(timestamp) - INTERVAL 1 DAY FROM staged_usage WHERE import_id = {import_id:String}) AND
        (SELECT max(timestamp) + INTERVAL 1 DAY FROM staged_usage WHERE import_id = {import_id:String})
) AS stored USING key
SETTINGS max_block_size = 8192, max_threads = 2
