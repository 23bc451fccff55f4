-- All spend, once. Live calls always count, and an export adds only what it has beyond them.

-- For each provider, day and model that has both an export and live calls: what the export has beyond the calls.
-- An export that is not grouped by model stands against all of the day's calls.
-- A call is dated by its start, and a provider may date it by its end. An export that has the very tokens of the calls that
-- ended on its day has nothing beyond them. A call of unknown length is taken to last a minute.
CREATE OR REPLACE VIEW export_overlaps AS
SELECT
    project, day, provider, model_key,
    -- Each set of the export's tags, with its first row and its size, and the sizes of the calls that have such tags too.
    arraySort(groupArrayIf((row_key, tags, toFloat64(cost), toFloat64(input + output)), sign = 1)) AS sets,
    groupArrayIf((tags, toFloat64(cost), toFloat64(input + output)), sign = -1 AND notEmpty(tags)) AS tagged,
    sumIf(cost, sign = 1) > 0 AS has_cost, sumIf(reported, sign = 1) > 0 AS has_reported,
    max(sign = 0) AND sum(input * sign + overnight_input) = 0 AND sum(output * sign + overnight_output) = 0 AS is_dated_by_end,
    argMaxIf(model, input, model != '') AS live_model,
    toUInt64(greatest(sum(side.requests * sign), 0)) AS requests,
    toUInt64(greatest(sum(input * sign), 0)) AS input_tokens,
    toUInt64(greatest(sum(read * sign), 0)) AS cache_read_tokens,
    toUInt64(greatest(sum(written * sign), 0)) AS cache_write_tokens,
    toUInt64(greatest(sum(output * sign), 0)) AS output_tokens,
    -- Calls know their tier and their cache reads, and some exports do not. That alone must not make an export cost more.
    greatest(sum(cost * sign) - sum(cache_discount) * (sumIf(read, sign = 1) = 0), 0)
        * (input_tokens + output_tokens + sum(unpriced) > 0) AS cost_usd,
    greatest(sum(reported * sign), 0) AS reported_cost_usd,
    greatest(sum(billed * sign), 0) AS billed_usd,
    greatest(sum(output_cost * sign), 0) AS output_cost_usd,
    greatest(sum(lighter_saving * sign), 0) AS lighter_saving_usd
FROM
(
    SELECT
        project, day, provider, model_key, CAST(i.tags AS Map(String, String)) AS tags, '' AS model, 1 AS sign,
        min(sipHash64(layout, id, bucket_seconds)) AS row_key,
        sum(ifNull(i.requests, 0)) AS requests, toInt64(sum(input_tokens)) AS input, toInt64(sum(cache_read_tokens)) AS read,
        toInt64(sum(cache_write_tokens)) AS written, toInt64(sum(output_tokens)) AS output, 0 AS unpriced,
        sum(ifNull(cost_usd, 0)) AS cost, sum(ifNull(reported_cost_usd, 0)) AS reported,
        sum(coalesce(reported_cost_usd, cost_usd, 0)) AS billed, toDecimal128(0, 12) AS cache_discount,
        sum(ifNull(output_cost_usd, 0)) AS output_cost, toFloat64(sum(ifNull(cost_usd - lighter_cost_usd, 0))) AS lighter_saving,
        toInt64(0) AS overnight_input, toInt64(0) AS overnight_output
    FROM imported_usage AS i
    GROUP BY project, day, provider, model_key, tags
    UNION ALL
    WITH toUnixTimestamp64Milli(timestamp) % 86400000 + ifNull(duration_seconds, 60) * 1000 >= 86400000 AS ends_next_day
    SELECT
        project, day, biller,
        if((project, day, biller) IN (SELECT project, day, provider FROM exported_days WHERE NOT by_model), '', model_key),
        CAST(mapFilter((name, value) -> name IN ('api_key', 'app', 'workspace') AND value != '', tags) AS Map(String, String)) AS known_tags,
        model, -1, 0,
        countIf(has_usage), toInt64(sum(ifNull(input_tokens, 0))), toInt64(sum(cache_read_tokens)),
        toInt64(sum(cache_write_tokens)), toInt64(sum(ifNull(output_tokens, 0))), countIf(has_usage AND cost_usd IS NULL),
        sum(ifNull(cost_usd, 0)), sum(ifNull(reported_cost_usd, 0)),
        sum(coalesce(reported_cost_usd, cost_usd, 0)), sum((input_rate - cache_read_rate) * cache_read_tokens),
        sum(ifNull(output_cost_usd, 0)), sum(lighter_saving_usd),
        toInt64(sumIf(ifNull(input_tokens, 0), ends_next_day)), toInt64(sumIf(ifNull(output_tokens, 0), ends_next_day))
    FROM stored_events FINAL
    WHERE kind NOT IN ('checkpoint', 'long_running', 'end') AND (project, day) IN (SELECT project, day FROM exported_days)
    GROUP BY project, day, biller, model_key, model, known_tags
    UNION ALL
    -- A call counts its advisor's tokens under its own model, and an export under the advisor's.
    SELECT
        project, day, biller, if(moved = 1, other.1, model_key), map(), '', -1, 0, 0, moved * other.2, moved * other.3,
        moved * other.4, moved * other.5, 0, moved * other.6, 0, moved * other.6, 0, 0, 0, 0, 0
    FROM stored_events FINAL
    ARRAY JOIN other_models AS other
    ARRAY JOIN [1, -1] AS moved
    WHERE (project, day) IN (SELECT project, day FROM exported_days WHERE by_model)
    UNION ALL
    WITH toUnixTimestamp64Milli(timestamp) % 86400000 + ifNull(duration_seconds, 60) * 1000 >= 86400000 AS ends_next_day
    SELECT
        project, day + 1, biller,
        if((project, day + 1, biller) IN (SELECT project, day, provider FROM exported_days WHERE NOT by_model), '', model_key),
        map(), '', 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, -toInt64(ifNull(input_tokens, 0)), -toInt64(ifNull(output_tokens, 0))
    FROM stored_events FINAL
    WHERE ends_next_day AND (project, day) IN (SELECT project, day - 1 FROM exported_days)
) AS side
GROUP BY project, day, provider, model_key
HAVING max(sign) = 1 AND (min(sign) = -1 OR is_dated_by_end);

-- What is beyond the calls, divided among the export's sets of tags by their cost, or by their tokens if it has none.
-- Calls that have a set's tags themselves are taken off that set first. Each part is the difference of two running
-- totals, so the parts add up exactly.
CREATE OR REPLACE VIEW export_excess AS
SELECT
    project, day, provider, model_key, live_model, part.1 AS first_row, part.2 AS tags,
    arrayMap(
        count -> toUInt64(intDiv(toUInt128(count) * part.4, 1000000000000) - intDiv(toUInt128(count) * part.3, 1000000000000)),
        [requests, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens]) AS counts,
    arrayMap(
        usd -> usd * part.4 / 1000000000000 - usd * part.3 / 1000000000000,
        [cost_usd, reported_cost_usd, billed_usd, output_cost_usd]) AS amounts,
    lighter_saving_usd * (part.4 - part.3) / 1e12 AS lighter_saving_usd,
    NOT is_dated_by_end AND (input_tokens + output_tokens > 0 OR cost_usd > 0 OR (billed_usd > 0 AND has_reported)) AS adds
FROM
(
    SELECT
        *, if(has_cost, sets.3, sets.4) AS sizes,
        arrayMap(
            calls -> arrayMap(
                own -> arrayMax(arrayMap((name, value) -> multiIf(own[name] = value, 1, own[name] = '', 0, 2), mapKeys(calls), mapValues(calls))) = 1,
                sets.2),
            tagged.1) AS fits,
        arrayMap((fit, size) -> size / greatest(arrayDotProduct(fit, sizes), 1e-12), fits, if(has_cost, tagged.2, tagged.3)) AS covered,
        -- Where the calls cover every set, the small term leaves the sets their proportions.
        arrayCumSum(arrayMap(
            (size, place) -> (size + 1e-15) * greatest(1 - arraySum((fit, share) -> fit[place] * share, fits, covered), 1e-14),
            sizes, arrayEnumerate(sizes))) AS so_far,
        arrayMap(sum -> toUInt64(round(sum / so_far[-1] * 1e12)), so_far) AS ends
    FROM export_overlaps
)
ARRAY JOIN arrayZip(sets.1, sets.2, arrayPushFront(arrayPopBack(ends), 0), ends) AS part;

-- The spend in exports that no call accounts for. Where there are calls, one row for each set of tags stands for all
-- that is beyond them. A set that has nothing beyond them keeps a row of zeros, so that its tags stay listed.
CREATE OR REPLACE VIEW export_spend AS
WITH o.first_row != 0 AS overlaps
SELECT
    i.project AS project, i.day AS day, if(overlaps, toDateTime(i.day, 'UTC'), timestamp) AS timestamp,
    i.provider AS provider,
    if(overlaps AND i.model_key != '' AND o.live_model != '', o.live_model, i.model) AS model, i.model_key AS model_key,
    if(overlaps, '', service_tier) AS service_tier, i.tags AS tags,
    if(overlaps AND (i.requests IS NOT NULL OR NOT adds), o.counts[1] * adds, i.requests) AS requests,
    i.input_tokens / if(overlaps, ifNull(i.requests, 1), i.requests) AS tokens_a_request,
    if(overlaps, o.counts[2] * adds, i.input_tokens) AS input_tokens,
    if(overlaps, least(o.counts[3], input_tokens), i.cache_read_tokens) AS cache_read_tokens,
    if(overlaps, least(o.counts[4], input_tokens), i.cache_write_tokens) AS cache_write_tokens,
    if(overlaps, o.counts[5] * adds, i.output_tokens) AS output_tokens,
    if(overlaps AND (i.cost_usd IS NOT NULL OR o.amounts[1] > 0 OR NOT adds), o.amounts[1] * adds, i.cost_usd) AS cost_usd,
    if(overlaps AND i.reported_cost_usd IS NOT NULL, o.amounts[2] * adds, i.reported_cost_usd) AS reported_cost_usd,
    if(overlaps AND i.reported_cost_usd IS NOT NULL, o.amounts[3] * adds, coalesce(i.reported_cost_usd, cost_usd)) AS billed_usd,
    if(overlaps, o.amounts[4] * adds, i.output_cost_usd) AS output_cost_usd,
    input_tokens * toFloat64(input_rate - cache_read_rate) AS full_cache_saving_usd,
    lighter_model,
    if(overlaps, o.lighter_saving_usd * adds, toFloat64(ifNull(i.cost_usd - lighter_cost_usd, 0))) AS lighter_saving_usd
FROM imported_usage AS i
-- With USING, ClickHouse 26.11 does not pass a condition on the day to the right side, which then reads all history.
LEFT JOIN export_excess AS o
    ON o.project = i.project AND o.day = i.day AND o.provider = i.provider AND o.model_key = i.model_key
    AND o.tags = CAST(i.tags AS Map(String, String))
WHERE NOT overlaps OR (o.first_row = sipHash64(layout, id, bucket_seconds) AND (adds OR notEmpty(i.tags)));

CREATE OR REPLACE VIEW usage AS
SELECT
    project, 'live' AS source, day, timestamp, biller AS provider, model, service_tier, tags, execution_id,
    toNullable(toUInt64(1)) AS calls, ifNull(input_tokens, 0) AS input_tokens, cache_read_tokens, cache_write_tokens,
    ifNull(output_tokens, 0) AS output_tokens, cost_usd, reported_cost_usd,
    coalesce(reported_cost_usd, cost_usd) AS billed_usd, cache_unknown, cost_is_upper_bound
FROM stored_events FINAL
WHERE kind NOT IN ('checkpoint', 'long_running', 'end')
UNION ALL
SELECT
    project, 'export', day, timestamp, provider, model, service_tier, tags, '',
    requests, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, cost_usd, reported_cost_usd, billed_usd,
    false, false
FROM export_spend;

CREATE OR REPLACE VIEW daily_usage AS
SELECT
    project, day, provider, model, source,
    sum(u.calls) AS calls,
    sum(u.input_tokens) AS input_tokens,
    sum(u.cache_read_tokens) AS cache_read_tokens,
    sum(u.cache_write_tokens) AS cache_write_tokens,
    sum(u.output_tokens) AS output_tokens,
    sum(ifNull(u.cost_usd, 0)) AS cost_usd,
    sum(u.reported_cost_usd) AS reported_cost_usd,
    countIf(u.cost_usd IS NULL) AS unpriced,
    sumIf(u.input_tokens, u.cache_unknown) AS cache_unknown_tokens
FROM usage AS u
GROUP BY project, day, provider, model, source;
