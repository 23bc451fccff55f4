-- The worker's burns in some slices, at the calls' stored prices. Dollars without a share follow the call's cost.
-- What mending a cache miss saves is left to the replay, which adds rows of its own. So is the burn after a pause: the
-- replay sees the calls in order, though only the worker knows the rates of audio.
INSERT INTO summed_burns (version, project, day, execution_id, event_id, timestamp, rule, problem, detection_id, usd, saving_usd)
WITH
    (project, day) IN {slices:Array(Tuple(String, Date))} AS in_slices,
    toDecimal128('0.000000000001', 12) AS least_usd
-- A call that was read again keeps one row for a problem.
SELECT
    {version:UInt64}, project, day, execution_id, event_id, min(timestamp), rule, problem,
    argMax(detection_id, (is_fixable, burn, detection_id)),
    max(burn * (problem != 'cache_miss:expired' OR has_audio)), max(burn * (is_fixable AND rule != 'cache_miss'))
FROM
(
    SELECT
        *, least(greatest(arrayDotProduct(arrayResize(share, 6), price_parts), 0), price_parts[1]) AS priced,
        multiIf(
            notEmpty(share), if(abs(priced - toFloat64(usd)) <= rounding_usd, usd, toDecimal128(priced + 5e-13, 12)),
            first_cost = 0, usd,
            toDecimal128(toDecimal256(least(usd, first_cost), 12) * cost / greatest(first_cost, least_usd), 12)) AS burn
    FROM
    (
        SELECT
            project, day, execution_id, id AS event_id, timestamp, ifNull(cost_usd, 0) AS cost,
            ifNull(first_cost_usd, cost) AS first_cost, price_parts, rounding_usd, input_audio_tokens > 0 AS has_audio
        FROM stored_events FINAL
        WHERE in_slices AND (project, day, execution_id) IN (SELECT project, day, execution_id FROM stored_burns WHERE in_slices)
    ) AS calls
    JOIN
    (
        SELECT project, day, execution_id, event_id, rule, problem, detection_id, usd, share, has_fix OR saving_usd > 0 AS is_fixable
        FROM stored_burns FINAL
        WHERE in_slices
    ) AS burns USING (project, day, execution_id, event_id)
)
WHERE burn > 0
GROUP BY project, day, execution_id, event_id, rule, problem
