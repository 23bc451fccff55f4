-- Of some executions, those whose waste that counts is not all that was published, or that have claims which the
-- published dollars do not tell of: those that name no call, and those that had no price.
WITH
    (project, execution_id) IN {keys:Array(Tuple(String, String))}
        OR ({pages:UInt64} > 0 AND cityHash64(execution_id) % greatest({pages:UInt64}, 1) = {page:UInt64}) AS wanted
SELECT project, execution_id, sum(usd) != 0 AND NOT (max(has_shares) AND NOT max(lacks_shares)) AS may_be_left_over
FROM
(
    SELECT project, execution_id, wasted_usd AS usd, false AS is_open, false AS has_shares, false AS lacks_shares
    FROM stored_detections FINAL
    WHERE wanted AND execution_id != '' AND severity != 'info'
    UNION ALL
    SELECT project, execution_id, -arraySum(claims.usd), false, false, false FROM stored_waste FINAL WHERE wanted
    UNION ALL
    SELECT project, execution_id, 0, event_id = '' OR usd = 0, notEmpty(are_taken), event_id != '' AND empty(are_taken)
    FROM stored_claims
    WHERE wanted
)
GROUP BY project, execution_id
HAVING sum(usd) != 0 OR max(is_open) OR (max(usd) > 0 AND NOT (max(has_shares) OR max(lacks_shares)))
