-- Every wasted dollar here comes from stored_waste, so it belongs to a stored call and is within that call's cost.

CREATE OR REPLACE VIEW claims AS
SELECT
    project, execution_id, event_id, claim.detection_id AS detection_id, claim.rule AS rule,
    claim.updated_at AS updated_at, claim.usd AS usd, day, timestamp
FROM (SELECT project, day, execution_id, event_id, timestamp, arrayJoin(claims) AS claim FROM stored_waste FINAL);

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
