-- Works out which claims count, for the stored calls of some executions at their stored prices. The result is the rows
-- of stored_waste that have changed. Each step reads the one before once, which keeps it quick to plan.
WITH
    (project, execution_id) IN {keys:Array(Tuple(String, String))}
        OR ({pages:UInt64} > 0 AND cityHash64(execution_id) % greatest({pages:UInt64}, 1) = {page:UInt64}) AS wanted,
    toDecimal128('0.000000000001', 12) AS least_usd,
    -- A claim on a copy goes to the call that was kept, if that is in the same execution.
    listed AS
    (
        SELECT
            project, execution_id, if(kept_id = '', id, kept_id) AS event_id, detection_id, updated_at, usd, since, shares,
            are_taken, kind
        FROM
        (
            SELECT
                toString(project) AS project, execution_id, event_id AS id, detection_id, updated_at, usd, since, shares,
                are_taken, if(event_id = '', 'unnamed', 'named') AS kind
            FROM (SELECT * FROM stored_claims FINAL WHERE wanted)
            UNION ALL
            SELECT project, execution_id, event_id, detection_id, updated_at, usd, since, shares, are_taken, 'pending'
            FROM stored_pending_claims FINAL
            WHERE wanted
        ) AS own
        LEFT ANY JOIN
        (
            SELECT project, execution_id, id, kept_id FROM stored_copies FINAL WHERE wanted AND kept_execution_id = execution_id
        ) AS copies USING (project, execution_id, id)
    ),
    -- A warning that lists no calls has all of its dollars under the empty id, like those of calls too old to name.
    published AS
    (
        SELECT
            project, execution_id, event_id, detection_id, rule, signature, opened_at, since, shares, are_taken,
            if(c.kind = '', 'unnamed', c.kind) AS kind, if(c.kind = '', w.wasted_usd, greatest(c.usd, 0)) AS usd,
            if(c.kind = '', w.updated_at, c.updated_at) AS claimed_at,
            sumIf(usd, kind = 'unnamed') OVER warning AS unnamed_usd, maxIf(claimed_at, kind = 'unnamed') OVER warning AS unnamed_at,
            sumIf(usd, kind = 'pending') OVER warning AS pending_usd,
            sumIf(usd, kind = 'pending') OVER (PARTITION BY project, execution_id, detection_id ORDER BY event_id) AS pending_upto
        FROM listed AS c
        RIGHT JOIN
        (
            SELECT toString(project) AS project, execution_id, id AS detection_id, toString(rule) AS rule, signature, opened_at, updated_at, wasted_usd
            FROM (SELECT * FROM stored_detections FINAL WHERE wanted AND severity != 'info' AND execution_id != '')
        ) AS w USING (project, execution_id, detection_id)
        WINDOW warning AS (PARTITION BY project, execution_id, detection_id)
    ),
    -- Dollars without a call go to the calls that the detection listed as pending, if those account for all of them.
    -- Otherwise they meet every call, and may be spread over those of that run which the warning does not name.
    -- Unless the claim says when they begin, that is at most an hour before it opened: such a silence ends a run.
    -- A claim that says so is on whole calls, which tells the part of those that had no price.
    met AS
    (
        SELECT
            project, day, execution_id, id, timestamp, cost, first_cost, price_parts, rounding_usd, detection_id, rule,
            signature, opened_at, kind, usd, shares, are_taken, unnamed_usd, pending_usd, pending_upto,
            if(kind = 'pending', greatest(unnamed_at, claimed_at), claimed_at) AS updated_at,
            groupArrayIf((detection_id, signature, usd), kind = 'named') OVER (PARTITION BY project, execution_id, id) AS named,
            if(kind = 'unnamed' AND pending_usd < usd, first_cost - arraySum(c -> if(c.2 = signature, 0, c.3), named), 0) AS room,
            kind = 'unnamed' AND first_cost = 0 AND toUnixTimestamp64Micro(since) > 0 AS is_whole
        FROM
        (
            SELECT
                toString(project) AS project, execution_id, id, arrayJoin([id, '']) AS event_id, day, timestamp,
                assumeNotNull(cost_usd) AS cost, ifNull(first_cost_usd, cost) AS first_cost, price_parts, rounding_usd
            FROM
            (
                SELECT project, execution_id, id, day, timestamp, cost_usd, first_cost_usd, price_parts, rounding_usd
                FROM stored_events FINAL
                WHERE wanted
            )
            WHERE cost > 0
        ) AS spent
        JOIN
        (
            SELECT * FROM published WHERE multiIf(
                kind = 'named', true,
                kind = 'pending', pending_usd >= unnamed_usd,
                pending_usd < usd OR toUnixTimestamp64Micro(since) > 0)
        ) AS claimed USING (project, execution_id, event_id)
        WHERE kind != 'unnamed' OR timestamp BETWEEN if(toUnixTimestamp64Micro(since) > 0, since, opened_at - INTERVAL 1 HOUR) AND claimed_at
    ),
    -- Spreading goes by what others have left of each call. Rounding the running total keeps the parts' sum exact.
    placed AS
    (
        SELECT
            *,
            if(kind = 'pending', pending_upto, sum(room) OVER (PARTITION BY project, execution_id, detection_id ORDER BY id)) AS upto,
            greatest(if(kind = 'pending', pending_usd, sum(room) OVER (PARTITION BY project, execution_id, detection_id)), least_usd) AS whole,
            if(
                kind = 'named', usd,
                toDecimal128(toDecimal256(unnamed_usd, 12) * upto / whole, 12)
                    - toDecimal128(toDecimal256(unnamed_usd, 12) * (upto - if(kind = 'pending', usd, room)) / whole, 12)) AS judged_usd
        FROM met
        WHERE kind != 'unnamed' OR ((room > 0 OR is_whole) AND NOT has(named.1, detection_id))
    ),
    -- A detection holds what each of its shares exceeds all before it by. Dollars without one follow the call's cost.
    priced AS
    (
        SELECT
            project, day, execution_id, id AS event_id, timestamp, cost, detection_id, rule, updated_at, opened_at,
            -- Without dollars, the worker could not take off what other warnings claimed of calls that it had forgotten.
            if(kind = 'pending' AND pending_usd = 0, '', signature) AS rival,
            arrayMap(share -> least(greatest(arrayDotProduct(share, price_parts), 0), price_parts[1]), shares) AS amounts,
            if(kind = 'pending' AND pending_usd > 0, toFloat64(unnamed_usd) / toFloat64(pending_usd), 1) * arraySum(
                (amount, place, is_taken) -> if(is_taken, 0, greatest(amount - arrayMax(arrayResize(amounts, place - 1)), 0)),
                amounts, arrayEnumerate(amounts), are_taken) AS share_usd,
            multiIf(
                is_whole OR share_usd >= price_parts[1], cost,
                empty(shares) AND first_cost = 0, judged_usd,
                empty(shares), toDecimal128(toDecimal256(least(judged_usd, first_cost), 12) * cost / greatest(first_cost, least_usd), 12),
                abs(share_usd - toFloat64(judged_usd)) <= rounding_usd, judged_usd,
                toDecimal128(share_usd + 5e-13, 12)) AS claimed_usd
        FROM placed
    ),
    -- A call's dollars stay with the warnings that hold them, and go to the others in the order in which they opened.
    -- A second claim under one signature comes from reading the call again, so only what it has above the first is new.
    gains AS
    (
        SELECT
            project, day, execution_id, event_id, timestamp, cost, detection_id, rule, updated_at,
            ((project, execution_id, event_id, detection_id) NOT IN (
                SELECT project, execution_id, event_id, arrayJoin(claims.detection_id) FROM stored_waste FINAL WHERE wanted
            ), opened_at, detection_id) AS turn,
            claimed_usd - least(claimed_usd, max(claimed_usd) OVER (
                PARTITION BY project, execution_id, event_id, rival ORDER BY turn
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) AS gain
        FROM priced
    ),
    -- The cost is the limit.
    held AS
    (
        SELECT
            *,
            sum(gain) OVER (PARTITION BY project, execution_id, event_id ORDER BY turn ROWS UNBOUNDED PRECEDING) AS total,
            least(total, cost) - least(total - gain, cost) AS usd
        FROM gains
    )
SELECT
    project, day, execution_id, event_id, toString(argMax(at, is_new)) AS timestamp,
    arrayMap(
        c -> map('detection_id', c.1, 'rule', c.2, 'updated_at', toString(c.3), 'usd', toString(c.4)),
        arraySort(groupArrayArrayIf(parts, is_new)) AS settled) AS claims,
    greatest(toUInt64(toUnixTimestamp64Micro(now64(6))), max(old_version) + 1) AS version
FROM
(
    SELECT
        project, day, execution_id, event_id, timestamp AS at, [(detection_id, rule, updated_at, usd)] AS parts,
        true AS is_new, 0 AS old_version
    FROM held
    WHERE usd > 0
    UNION ALL
    SELECT project, day, execution_id, event_id, timestamp, arrayMap(c -> (c.1, c.2, c.3, c.4), claims), false, version
    FROM stored_waste FINAL
    WHERE wanted AND notEmpty(claims)
)
GROUP BY project, day, execution_id, event_id
HAVING settled != groupArrayArrayIf(parts, NOT is_new) OR min(at) != max(at)
