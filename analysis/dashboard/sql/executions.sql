-- The executions that were active in the period, have a call with the tag and whose id holds the search text,
-- with their whole totals.
WITH
    (version, project, day) IN (SELECT * FROM slices(scope = {history:String}))
        AND ({search:String} = '' OR positionCaseInsensitiveUTF8(execution_id, {search:String}) > 0) AS is_found,
    day BETWEEN {since:Date} AND {until:Date} AND ({tag_key:String} = '' OR calls > 0 AND tags[{tag_key:String}] = {tag_value:String}) AS has_tag,
    is_found AND NOT is_split AND has_tag AND first_seen IS NOT NULL AS is_whole,
    split AS
    (
        SELECT
            execution_id, max(last_seen) AS last_at, sum(calls), sum(unpriced_calls), sum(unknown_waste_calls), sum(cost_usd),
            sum(wasted_usd), greatest(max(gravity), 2 * (sum(wasted_usd) > 0))
        FROM summed_executions
        WHERE is_found AND is_split
        GROUP BY execution_id
        HAVING toDate(last_at) >= {since:Date} AND toDate(min(first_seen)) <= {until:Date} AND ({tag_key:String} = '' OR max(has_tag))
    )
SELECT
    * EXCEPT (gravity), ['', 'warning', 'critical'][gravity] AS severity,
    (SELECT count() FROM summed_executions WHERE is_whole) + (SELECT count() FROM split) AS total
FROM
(
    (
        SELECT execution_id, last_seen, calls, unpriced_calls, unknown_waste_calls, cost_usd, wasted_usd, gravity
        FROM summed_executions
        WHERE is_whole AND (is_leading OR concat({tag_key:String}, {search:String}) != '' OR {limit:UInt64} + {offset:UInt64} > {leading:UInt64})
        ORDER BY {order:Identifier} DESC, cost_usd DESC, execution_id
        LIMIT {limit:UInt64} + {offset:UInt64}
    )
    UNION ALL
    SELECT * FROM split
)
ORDER BY {order:Identifier} DESC, cost_usd DESC, execution_id
LIMIT {limit:UInt64} OFFSET {offset:UInt64}
