-- The version of each slice that a reader sees. `scope` is the JSON of a `Scope`, in analysis/sums.py.
CREATE OR REPLACE VIEW slices AS
SELECT max(s.version) AS version, project, day
FROM stored_slices AS s
WHERE project IN JSONExtract({scope:String}, 'projects', 'Array(String)') AND terms = JSONExtractUInt({scope:String}, 'terms')
    AND day BETWEEN JSONExtract({scope:String}, 'since', 'Date') AND JSONExtract({scope:String}, 'until', 'Date')
    AND (is_published AND s.version <= JSONExtractUInt({scope:String}, 'as_of') OR s.version = JSONExtractUInt({scope:String}, 'building'))
GROUP BY project, day;

-- ClickHouse fixes a table's parts when it meets its name. In this order, the rows are never older than their versions.
CREATE OR REPLACE VIEW burns AS
SELECT
    project, day, execution_id, event_id, rule, problem, max(b.detection_id) AS detection_id, min(b.timestamp) AS timestamp,
    sum(b.usd) AS usd, sum(b.saving_usd) AS saving_usd
FROM (SELECT project, day, max(s.version) AS version FROM stored_slices AS s WHERE is_published GROUP BY project, day) AS published
JOIN summed_burns AS b USING (version, project, day)
GROUP BY project, day, execution_id, event_id, rule, problem
HAVING usd > 0 OR saving_usd > 0;

-- One row for each problem of each execution, from the detections that were open in a period or hold waste in it.
-- It has every split execution, and those others that have `problem` (or any, if that is empty) and reach `gravity`.
-- `scope` has to reach to the last day, because a detection lies in the slice of its last update.
CREATE OR REPLACE VIEW execution_problems AS
WITH
    toDateTime64({since:Date}, 6, 'UTC') AS period_start,
    toDateTime64({until:Date}, 6, 'UTC') + INTERVAL 1 DAY AS period_end,
    by_detection AS
    (
        WITH day <= {until:Date} AS in_period, in_period AND e.tags[{tag_key:String}] = {tag_value:String} AS has_tag
        SELECT
            project, execution_id, entry.id AS id, any(day) AS first_day, any(e.tags) AS tags, max(e.is_split) AS is_split,
            max(entry) AS found, sumIf(entry.held, in_period) AS held, sumIf(entry.held, has_tag) AS held_with_tag,
            sum(sumIf(cost_usd, place <= 1 AND in_period)) OVER execution AS spent,
            sum(sumIf(cost_usd, place <= 1 AND has_tag)) OVER execution AS spent_with_tag,
            max(max(calls > 0 AND has_tag)) OVER execution AS has_calls_with_tag,
            max(max(unknown_waste_calls > 0 AND in_period)) OVER execution AS has_unpriced
        FROM summed_executions AS e
        LEFT ARRAY JOIN detections AS entry, arrayEnumerate(detections) AS place
        WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND day >= {since:Date}
            AND (e.is_split OR (e.gravity >= {gravity:UInt8} AND has_tag AND ({problem:String} = '' OR has(e.detections.problem, {problem:String}))))
        GROUP BY project, execution_id, id
        WINDOW execution AS (PARTITION BY project, execution_id)
    ),
    -- Where a detection names no calls, its burn is divided by time, and is at most what the execution spent in the period.
    -- One that opens while another of its signature is open comes from a resend, and burns only what it holds.
    in_the_period AS
    (
        SELECT
            *, found.opened_at AS opened_at, found.updated_at AS updated_at,
            multiIf(
                opened_at <= max(updated_at) OVER earlier AND count() OVER earlier > 0, held,
                found.published_waste > 0, greatest(found.burn - found.published_waste + held, 0),
                held > found.burn, held,
                opened_at >= period_start AND updated_at < period_end, found.burn,
                least(spent, toDecimal128(
                    toFloat64(found.burn)
                    * greatest(toFloat64(least(updated_at, period_end)) - toFloat64(greatest(opened_at, period_start)), 0)
                    / greatest(toFloat64(updated_at) - toFloat64(opened_at), 1e-6), 12))
            ) AS whole_burn
        FROM by_detection
        WHERE found.gravity > 0 AND (opened_at < period_end OR held > 0)
        WINDOW earlier AS (
            PARTITION BY project, execution_id, found.signature ORDER BY opened_at, found.burn DESC, id
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    ),
    -- A warning whose waste lies wholly on calls without the tag is left out. A burn is at most what those with it cost.
    with_the_tag AS
    (
        SELECT
            *, found.gravity > 1 AS has_warned,
            if(spent_with_tag < spent, least(whole_burn - held + held_with_tag, spent_with_tag), whole_burn) AS burn,
            row_number() OVER (PARTITION BY project, execution_id, found.signature ORDER BY found.problem, id) = 1 AS is_first
        FROM in_the_period
        WHERE {tag_key:String} = '' OR (has_calls_with_tag AND (held = 0 OR held_with_tag > 0))
    ),
    -- The count keeps a signature whose other sums are all 0.
    sumMap(
        [found.signature], [toUInt64(1)], [toUInt64(has_warned)], [toUInt64(has_warned AND d.has_unpriced)], [toUInt64(is_first)],
        [held_with_tag], [burn]) AS by_signature
SELECT
    project, execution_id, found.problem AS problem, any(first_day) AS day, any(d.tags) AS tags, any(d.is_split) AS is_split,
    max(found.gravity) AS gravity, sum(held_with_tag) AS wasted_usd, toBool(max(d.has_unpriced)) AS has_unpriced,
    min(opened_at) AS first_seen, max(updated_at) AS last_seen, maxIf(updated_at, has_warned) AS warned_at,
    max((has_warned, held_with_tag, burn, id)) AS costliest, argMax(id, (has_warned, held_with_tag, updated_at, id)) AS example,
    -- Signatures, with 1 for the execution, their warnings, partial warnings, whether this row counts the execution, waste and burn.
    (by_signature.1, arrayMap(each -> toUInt64(1), by_signature.1), by_signature.3, by_signature.4, by_signature.5, by_signature.6, by_signature.7) AS symptoms,
    -- The symptoms of a problem burn the same calls, so its burn is its largest symptom's, or what all have wasted.
    greatest(arrayMax(by_signature.7), wasted_usd) AS estimated_burn,
    -- Minutes since 1970, with the detections and the warnings that opened in each.
    sumMap(
        [intDiv(toUnixTimestamp64Second(least(greatest(opened_at, period_start), period_end - INTERVAL 1 SECOND)), 60)],
        [toUInt64(1)], [toUInt64(has_warned)]) AS openings
FROM with_the_tag AS d
WHERE {problem:String} = '' OR found.problem = {problem:String}
GROUP BY project, execution_id, problem;
