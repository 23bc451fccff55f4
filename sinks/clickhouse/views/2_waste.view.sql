-- Every wasted dollar here comes from stored_waste, so it belongs to a stored call and is within that call's cost.

CREATE OR REPLACE VIEW claims AS
SELECT
    project, execution_id, event_id, claim.detection_id AS detection_id, claim.rule AS rule,
    claim.updated_at AS updated_at, claim.usd AS usd, day, timestamp
FROM (SELECT project, day, execution_id, event_id, timestamp, arrayJoin(claims) AS claim FROM stored_waste FINAL);

-- What the rules that name a cheaper way found in each call. A call that was read again keeps one row for a problem.
CREATE OR REPLACE VIEW burns AS
SELECT
    project, day, execution_id, event_id, rule, problem, argMax(b.detection_id, (b.saving_usd, b.detection_id)) AS detection_id,
    min(b.timestamp) AS timestamp, max(b.usd) AS usd, max(b.saving_usd) AS saving_usd
FROM stored_burns AS b FINAL
GROUP BY project, day, execution_id, event_id, rule, problem;

-- Dollars that a detection claimed and does not hold were never spent, or were claimed before: they are no burn either.
CREATE OR REPLACE VIEW detections AS
SELECT
    project, execution_id, id, revision, tags, rule, signature, severity, note, confidence, suggested_action, evidence,
    opened_at, updated_at,
    greatest(published_burn - published_waste + ifNull(held.usd, 0), 0) AS estimated_burn,
    ifNull(held.usd, 0) AS wasted_usd,
    blocks, problem
FROM
(
    SELECT * EXCEPT (estimated_burn, wasted_usd), estimated_burn AS published_burn, wasted_usd AS published_waste
    FROM stored_detections FINAL
) AS published
LEFT JOIN
(
    SELECT project, execution_id, detection_id AS id, sum(c.usd) AS usd FROM claims AS c GROUP BY ALL
) AS held USING (project, execution_id, id);

-- A union and not a join, so that a filter on project and execution reaches both tables.
CREATE OR REPLACE VIEW executions AS
SELECT
    project,
    execution_id,
    min(part.timestamp) AS first_seen,
    max(part.timestamp) AS last_seen,
    countIf(part.is_call) AS calls,
    sumIf(ifNull(part.input_tokens, 0), part.is_call) AS input_tokens,
    sumIf(ifNull(part.cache_read_tokens, 0), part.is_call) AS cache_read_tokens,
    sumIf(ifNull(part.cache_write_tokens, 0), part.is_call) AS cache_write_tokens,
    sumIf(ifNull(part.output_tokens, 0), part.is_call) AS output_tokens,
    sum(ifNull(part.cost_usd, 0)) AS cost_usd,
    sum(part.wasted_usd) AS wasted_usd,
    countIf(part.is_call AND part.cost_usd IS NULL) AS unpriced_calls,
    countIf(part.priced_later) AS priced_later_calls
FROM
(
    SELECT
        project, execution_id, timestamp, is_call, input_tokens, cache_read_tokens, cache_write_tokens,
        output_tokens, cost_usd, toDecimal128(0, 12) AS wasted_usd, priced_later
    FROM events
    UNION ALL
    SELECT project, execution_id, NULL, 0, NULL, 0, 0, NULL, NULL, wasted_usd, false
    FROM detections
    WHERE execution_id != ''
) AS part
GROUP BY project, execution_id;

-- The detections on executions that were open in a period or hold waste in it, with the period's part of their dollars.
-- Where a detection names no calls, its burn is divided by time, and is at most what the execution spent in the period.
-- One that opens while another of its signature is open comes from a resend, and burns only what it holds.
CREATE OR REPLACE VIEW period_detections AS
WITH
    toDateTime64({since:Date}, 6, 'UTC') AS period_start,
    toDateTime64({until:Date}, 6, 'UTC') + INTERVAL 1 DAY AS period_end,
    (cost_usd IS NULL OR priced_later) AND kind NOT IN ('checkpoint', 'long_running', 'end') AS was_unpriced,
    found AS
    (
        SELECT
            execution_id, id, rule, signature, problem, severity, note, opened_at, updated_at,
            estimated_burn AS published_burn, wasted_usd AS published_waste
        FROM stored_detection_days FINAL
        WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date}
        ORDER BY precedence DESC
        LIMIT 1 BY execution_id, id
    )
SELECT
    found.execution_id AS execution_id, found.id AS id, rule, signature, severity, note, opened_at, updated_at,
    least(greatest(opened_at, period_start), period_end - INTERVAL 1 SECOND) AS active_from,
    multiIf(
        opened_at <= max(updated_at) OVER (
            PARTITION BY execution_id, signature ORDER BY opened_at, published_burn DESC, id
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), wasted_usd,
        published_waste > 0, greatest(published_burn - published_waste + wasted_usd, 0),
        opened_at >= period_start AND updated_at < period_end, published_burn,
        least(spent.usd, toDecimal128(
            toFloat64(published_burn)
            * greatest(toFloat64(least(updated_at, period_end)) - toFloat64(greatest(opened_at, period_start)), 0)
            / greatest(toFloat64(updated_at) - toFloat64(opened_at), 1e-6), 12))
    ) AS estimated_burn,
    ifNull(held.usd, 0) AS wasted_usd,
    toBool(execution_id IN (
        SELECT execution_id FROM stored_events FINAL
        WHERE project = {project:String} AND was_unpriced AND day IN (
            SELECT day FROM stored_events WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND was_unpriced)
    )) AS has_unpriced,
    toBool(has_unpriced AND severity != 'info') AS waste_is_partial,
    problem
FROM found
LEFT JOIN
(
    SELECT execution_id, detection_id AS id, sum(c.usd) AS usd
    FROM claims AS c
    WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date}
    GROUP BY ALL
) AS held ON held.execution_id = found.execution_id AND held.id = found.id
LEFT JOIN
(
    SELECT execution_id, sum(ifNull(cost_usd, 0)) AS usd
    FROM stored_events FINAL
    WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND execution_id IN (
        SELECT execution_id FROM stored_detection_days
        WHERE project = {project:String} AND day IN ({since:Date}, {until:Date})
            AND (toDate(opened_at) < {since:Date} OR toDate(updated_at) > {until:Date}))
    GROUP BY execution_id
) AS spent ON spent.execution_id = found.execution_id;
