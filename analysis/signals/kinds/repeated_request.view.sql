-- The successful calls that repeat a request which another execution of their service had made before.
-- One without a price has no dollars, and `unpriced_tokens` in their place. Ten that are read from the cache count as one.
CREATE OR REPLACE VIEW repeated_calls AS
WITH day BETWEEN greatest({since:Date}, toDate({lookback_days:UInt16})) - {lookback_days:UInt16} AND {until:Date} AS in_reach
SELECT day, timestamp, execution_id, id, service, tags, model, request_hash, ifNull(cost_usd, 0) AS usd, gap_seconds, unpriced_tokens
FROM
(
    SELECT
        day, timestamp, execution_id, id, tags[{service_tag:String}] AS service, tags, model, request_hash, cost_usd,
        if(cost_usd IS NULL, toUInt64(greatest(ifNull(input_tokens, 0) - 0.9 * cache_read_tokens, 0)) + ifNull(output_tokens, 0), 0) AS unpriced_tokens,
        toFloat64(timestamp) - lagInFrame(toFloat64(timestamp)) OVER so_far AS gap_seconds,
        min(execution_id) OVER so_far != max(execution_id) OVER so_far AS was_made_elsewhere,
        uniqUpTo(100)(execution_id) OVER (PARTITION BY service, request_hash) AS executions
    FROM stored_events FINAL
    WHERE project = {project:String} AND in_reach AND (cost_usd > 0 OR unpriced_tokens > 0) AND status BETWEEN 200 AND 299 AND error = ''
        AND request_hash IN (
            SELECT request_hash FROM stored_events
            WHERE project = {project:String} AND in_reach AND request_hash != 0
            GROUP BY request_hash
            HAVING count() > 1)
    WINDOW so_far AS (PARTITION BY service, request_hash ORDER BY timestamp, execution_id, id ROWS UNBOUNDED PRECEDING)
)
WHERE day >= {since:Date} AND was_made_elsewhere AND executions >= {min_executions:UInt8}
    AND gap_seconds <= 86400 * {lookback_days:UInt16};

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
