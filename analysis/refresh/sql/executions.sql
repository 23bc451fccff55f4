INSERT INTO summed_executions (
    version, project, day, execution_id, is_split, tags, first_seen, last_seen, calls, unpriced_calls, unknown_waste_calls,
    cost_usd, wasted_usd, gravity, detections, began, counts, dearest_call, is_leading)
WITH
    (project, day) IN {slices:Array(Tuple(String, Date))} AS is_rebuilt,
    toDateTime64(0, 6, 'UTC') AS never,
    toDecimal128(0, 12) AS nothing,
    parts AS
    (
        WITH kind NOT IN ('checkpoint', 'long_running', 'end') AS is_call, ifNull(cost_usd, 0) AS usd, usd > 0 AS costs
        SELECT
            project, day, execution_id, CAST(mapSort(mapFilter((key, value) -> key != '', tags)) AS Map(String, String)) AS own_tags,
            toNullable(min(timestamp)) AS first_at, toNullable(max(timestamp)) AS last_at, countIf(is_call) AS own_calls,
            countIf(is_call AND cost_usd IS NULL) AS unpriced, countIf(is_waste_unknown) AS unknown, sum(usd) AS cost,
            arrayMap(
                (detection, held) -> (detection, 0, 0, '', '', never, never, nothing, nothing, held),
                (sumMapIf(claimants, amounts, notEmpty(amounts)) AS by_detection).1, by_detection.2) AS entries,
            minOrNullIf(timestamp, costs) AS first_priced_at,
            CAST([
                countIf(costs), sumIf(ifNull(input_tokens, 0), costs), sumIf(cache_read_tokens, costs),
                sumIf(ifNull(output_tokens, 0), costs), sumIf(ifNull(input_tokens, 0), costs AND cost_is_upper_bound)
            ] AS Array(Float64)) AS own_counts,
            (max(usd), argMax(toString(model), (usd, toString(model)))) AS dearest
        FROM
        (
            SELECT *, day, cost_is_upper_bound, is_waste_unknown FROM stored_events FINAL WHERE is_rebuilt
        ) AS e
        LEFT ANY JOIN
        (
            SELECT project, day, execution_id, event_id AS id, claims.detection_id AS claimants, claims.usd AS amounts
            FROM stored_waste FINAL
            WHERE is_rebuilt
        ) AS w USING (project, day, execution_id, id)
        GROUP BY project, day, execution_id, tags
        UNION ALL
        SELECT
            project, day, execution_id, map(), NULL, NULL, 0, 0, 0, nothing,
            groupArray((
                id, toUInt8(indexOf(['warning', 'critical'], toString(severity)) + 1), toUInt64(precedence), signature, problem,
                opened_at, updated_at, estimated_burn, wasted_usd, nothing)),
            NULL, [0., 0., 0., 0., 0.], (nothing, '')
        FROM stored_detection_days FINAL
        WHERE is_rebuilt AND toDate(updated_at) = day
        GROUP BY project, day, execution_id
    ),
    -- Those that other slices have too, and those of the day before, whose slice may be built after this one.
    -- An execution that is taken for split and is not, as by an equal hash, only costs time.
    seen_elsewhere AS
    (
        SELECT hash FROM
        (
            SELECT execution_hash AS hash FROM summed_executions
            WHERE (version, project, day) IN (SELECT * FROM slices(scope = {history:String})) AND NOT is_rebuilt
            UNION ALL
            SELECT cityHash64(project, execution_id) FROM stored_events WHERE (project, day) IN {days_before:Array(Tuple(String, Date))}
        )
        WHERE hash IN (
            SELECT cityHash64(project, execution_id) FROM stored_events WHERE is_rebuilt
            UNION ALL
            SELECT cityHash64(project, execution_id) FROM stored_detection_days WHERE is_rebuilt)
    ),
    whole AS
    (
        SELECT
            project, day, execution_id,
            count() OVER (PARTITION BY project, execution_id) > 1 OR cityHash64(project, execution_id) IN seen_elsewhere
                OR arrayExists(entry -> entry.2 > 0 AND toDate(entry.6) != toDate(entry.7), all_entries) AS is_split,
            row_tags, min(first_at), max(last_at) AS latest, sum(own_calls) AS calls, sum(unpriced), sum(unknown), sum(cost) AS spent,
            arraySum(all_entries.10) AS wasted, arrayMax(all_entries.2), groupArrayArray(entries) AS all_entries,
            ifNull(min(first_priced_at), never), sumForEach(own_counts), max(dearest)
        FROM
        (
            -- Marks and detections go with the first of the day's calls.
            SELECT *, if(own_calls > 0, own_tags, argMinIf(own_tags, (first_at, cityHash64(own_tags)), own_calls > 0) OVER same_day) AS row_tags
            FROM parts
            WINDOW same_day AS (PARTITION BY project, day, execution_id)
        )
        GROUP BY project, day, execution_id, row_tags
    )
SELECT
    {version:UInt64}, *,
    least(
        row_number() OVER (alike ORDER BY spent DESC, execution_id), row_number() OVER (alike ORDER BY wasted DESC, spent DESC, execution_id),
        row_number() OVER (alike ORDER BY latest DESC, spent DESC, execution_id)) <= {leading:UInt64}
FROM whole
WINDOW alike AS (PARTITION BY project, day, is_split, calls > 0, latest IS NULL)
