-- The successful calls that repeat a request which another execution of their service had made before.
-- One without a price has no dollars, and `unpriced_tokens` in their place. Ten that are read from the cache count as one.
-- Whether a call is one depends on its day and the `lookback_days` before it, and not on the period.
CREATE OR REPLACE VIEW repeated_calls AS
WITH
    project = {project:String} AND day BETWEEN greatest({since:Date}, toDate({lookback_days:UInt16})) - {lookback_days:UInt16} AND {until:Date} AS in_reach,
    request_hash IN (
        SELECT request_hash FROM stored_events
        WHERE in_reach AND request_hash IN (
            SELECT request_hash FROM stored_events WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND request_hash != 0)
        GROUP BY request_hash
        HAVING count() > 1) AS is_shared,
    -- Each is a time, an execution, an id, tags, a model, dollars and unpriced tokens.
    by_day AS
    (
        SELECT
            tags[{service_tag:String}] AS service, request_hash, day,
            groupArray((timestamp, execution_id, id, tags, model, ifNull(cost_usd, 0), unpriced)) AS calls,
            -- The LTS engines take no parameter in a window, so the days are scaled instead.
            toUInt16(day) / ({lookback_days:UInt16} + 0.5) AS in_lookbacks,
            uniqUpToArray(100)(groupUniqArray(101)(execution_id)) OVER (
                PARTITION BY service, request_hash ORDER BY in_lookbacks RANGE 1 PRECEDING) AS executions
        FROM
        (
            SELECT
                *, day,
                if(cost_usd IS NULL, toUInt64(greatest(ifNull(input_tokens, 0) - 0.9 * cache_read_tokens, 0)) + ifNull(output_tokens, 0), 0) AS unpriced
            FROM stored_events FINAL
            -- Every version of a call has the same request, and the row that cancels it has none.
            PREWHERE is_shared OR is_deleted
            -- Without this second mention, ClickHouse 25.8 drops the column before FINAL has used it.
            WHERE in_reach AND NOT is_deleted
        )
        WHERE (cost_usd > 0 OR unpriced > 0) AND status BETWEEN 200 AND 299 AND error = ''
        GROUP BY service, request_hash, day
    ),
    in_order AS
    (
        SELECT
            day, call.1 AS timestamp, call.2 AS execution_id, call.3 AS id, service, call.4 AS tags, call.5 AS model, request_hash,
            call.6 AS usd, call.7 AS unpriced_tokens, executions, lagInFrame(toFloat64(timestamp)) OVER so_far AS previous_at,
            lagInFrame(execution_id) OVER so_far AS previous_execution
        FROM by_day
        ARRAY JOIN calls AS call
        WINDOW so_far AS (PARTITION BY service, request_hash ORDER BY timestamp, execution_id, id ROWS UNBOUNDED PRECEDING)
    )
SELECT day, timestamp, execution_id, id, service, tags, model, request_hash, usd, toFloat64(timestamp) - previous_at AS gap_seconds, unpriced_tokens
FROM in_order
QUALIFY day >= {since:Date} AND executions >= {min_executions:UInt8} AND toFloat64(timestamp) - 86400 * {lookback_days:UInt16} <= maxIf(
    previous_at, previous_execution != execution_id) OVER (PARTITION BY service, request_hash ORDER BY timestamp, execution_id, id ROWS UNBOUNDED PRECEDING);

-- One row for each service that has such calls. `tags` has those that 90% of the dollars share, or without any, of the tokens.
CREATE OR REPLACE VIEW repeated_request AS
WITH sumMap(
    arrayMap((name, value) -> concat(name, '\0', value), mapKeys(c.tags), mapValues(c.tags)),
    arrayMap(name -> c.usd, mapKeys(c.tags)), arrayMap(name -> c.unpriced_tokens, mapKeys(c.tags))) AS by_tag
SELECT
    service, min(timestamp) AS first_at, max(timestamp) AS last_at, sum(c.usd) AS usd,
    count() AS calls, uniqExact(execution_id) AS executions, uniqExact(request_hash) AS requests,
    quantileExact(gap_seconds) AS usual_gap_seconds, quantileExact(0.1)(gap_seconds) AS short_gap_seconds,
    arraySort(groupUniqArray(toString(model))) AS models,
    argMax(execution_id, (timestamp, execution_id)) AS example,
    arrayMap(tag -> replaceOne(tag, '\0', '='), arrayFilter(
        (tag, part, tokens) -> if(usd > 0, part * 10 >= usd * 9, tokens * 10 >= unpriced_tokens * 9), by_tag.1, by_tag.2, by_tag.3)) AS tags,
    sum(c.unpriced_tokens) AS unpriced_tokens
FROM repeated_calls(
    project = {project:String}, since = {since:Date}, until = {until:Date}, service_tag = {service_tag:String},
    lookback_days = {lookback_days:UInt16}, min_executions = {min_executions:UInt8}) AS c
GROUP BY service;
