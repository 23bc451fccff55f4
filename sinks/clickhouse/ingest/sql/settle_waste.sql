-- Works out which claims count, for the stored calls of some executions, and writes the calls whose answer has changed.
INSERT INTO stored_waste (project, day, execution_id, event_id, timestamp, claims, version)
WITH
    {everything:Bool} OR (project, execution_id) IN {keys:Array(Tuple(String, String))} AS wanted,
    warnings AS
    (
        SELECT
            toString(project) AS project, execution_id, id AS detection_id, toString(rule) AS rule, signature, opened_at,
            updated_at, wasted_usd
        FROM (SELECT * FROM stored_detections FINAL WHERE wanted AND severity != 'info' AND execution_id != '')
    ),
    -- A warning that lists no calls has all of its dollars under the empty id, like those of calls too old to name.
    published AS
    (
        SELECT
            project, execution_id, event_id, detection_id, rule, signature, opened_at,
            if(listed, c.updated_at, w.updated_at) AS updated_at, if(listed, c.usd, w.wasted_usd) AS usd,
            if(toUnixTimestamp64Micro(c.since) > 0, c.since, opened_at - INTERVAL 1 HOUR) AS earliest
        FROM
        (
            -- A claim on a copy goes to the call that was kept, if that is in the same execution.
            SELECT
                toString(project) AS project, execution_id, if(kept_id = '', id, kept_id) AS event_id, detection_id,
                updated_at, usd, since, true AS listed
            FROM (SELECT * EXCEPT (event_id), event_id AS id FROM stored_claims FINAL WHERE wanted) AS own
            LEFT ANY JOIN
            (
                SELECT project, execution_id, id, kept_id FROM stored_copies FINAL
                WHERE wanted AND kept_execution_id = execution_id
            ) AS copies USING (project, execution_id, id)
        ) AS c
        RIGHT JOIN warnings AS w USING (project, execution_id, detection_id)
        WHERE usd > 0
    ),
    spent AS
    (
        SELECT toString(project) AS project, execution_id, id AS event_id, day, timestamp, assumeNotNull(cost_usd) AS cost
        FROM (SELECT project, execution_id, id, day, timestamp, cost_usd FROM stored_events FINAL WHERE wanted)
        WHERE cost > 0
    ),
    -- Dollars without a call go to the calls that the detection listed as pending, if those account for all of them.
    -- Rounding the running total keeps the parts' sum exact.
    placed AS
    (
        SELECT
            project, execution_id, event_id, detection_id, rule, signature, opened_at, updated_at,
            toDecimal128(toDecimal256(usd, 12) * upto / whole, 12)
                - toDecimal128(toDecimal256(usd, 12) * (upto - amount) / whole, 12) AS part
        FROM
        (
            SELECT
                toString(project) AS project, execution_id, event_id, detection_id, usd AS amount,
                sum(usd) OVER (PARTITION BY project, execution_id, detection_id ORDER BY event_id) AS upto,
                sum(usd) OVER (PARTITION BY project, execution_id, detection_id) AS whole
            FROM (SELECT * FROM stored_pending_claims FINAL WHERE wanted AND usd > 0)
        ) AS pending
        JOIN (SELECT * EXCEPT (event_id) FROM published WHERE event_id = '') AS unnamed
            USING (project, execution_id, detection_id)
        WHERE whole >= usd
    ),
    -- Otherwise they are spread over the calls of that run which the warning does not name, by what others have left of
    -- each. Unless the claim says when they begin, that is at most an hour before it opened: such a silence ends a run.
    spread AS
    (
        SELECT
            project, execution_id, event_id, detection_id, rule, signature, opened_at, updated_at,
            toDecimal128(toDecimal256(usd, 12) * upto / whole, 12)
                - toDecimal128(toDecimal256(usd, 12) * (upto - room) / whole, 12) AS part
        FROM
        (
            SELECT
                s.project AS project, s.execution_id AS execution_id, s.event_id AS event_id, detection_id, rule, signature,
                opened_at, updated_at, usd,
                cost - arraySum(arrayFilter((amount, of) -> of != signature, amounts, signatures)) AS room,
                sum(room) OVER (PARTITION BY s.project, s.execution_id, detection_id ORDER BY s.event_id) AS upto,
                sum(room) OVER (PARTITION BY s.project, s.execution_id, detection_id) AS whole
            FROM spent AS s
            JOIN
            (
                SELECT * EXCEPT (event_id) FROM published
                WHERE event_id = ''
                    AND (project, execution_id, detection_id) NOT IN (SELECT project, execution_id, detection_id FROM placed)
            ) AS unnamed ON unnamed.project = s.project AND unnamed.execution_id = s.execution_id
            LEFT JOIN
            (
                SELECT
                    project, execution_id, event_id, groupArray(detection_id) AS claimants,
                    groupArray(signature) AS signatures, groupArray(usd) AS amounts
                FROM published
                GROUP BY project, execution_id, event_id
            ) AS named ON named.project = s.project AND named.execution_id = s.execution_id AND named.event_id = s.event_id
            WHERE timestamp BETWEEN earliest AND updated_at AND NOT has(claimants, detection_id)
                AND room > 0
        )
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
            usd - least(usd, max(usd) OVER (
                PARTITION BY project, execution_id, event_id, signature ORDER BY turn
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) AS gain
        FROM spent
        JOIN
        (
            SELECT * EXCEPT (earliest) FROM published WHERE event_id != ''
            UNION ALL SELECT * FROM placed UNION ALL SELECT * FROM spread
        ) AS claimed USING (project, execution_id, event_id)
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
    project, day, execution_id, event_id, argMax(at, is_new) AS call_time,
    arraySort(groupArrayArrayIf(shares, is_new)) AS settled,
    greatest(toUInt64(toUnixTimestamp64Micro(now64(6))), max(old_version) + 1)
FROM
(
    SELECT
        project, day, execution_id, event_id, timestamp AS at, [(detection_id, rule, updated_at, usd)] AS shares,
        true AS is_new, 0 AS old_version
    FROM held
    WHERE usd > 0
    UNION ALL
    SELECT project, day, execution_id, event_id, timestamp, arrayMap(c -> (c.1, c.2, c.3, c.4), claims), false, version
    FROM stored_waste FINAL
    WHERE wanted AND notEmpty(claims)
)
GROUP BY project, day, execution_id, event_id
HAVING settled != groupArrayArrayIf(shares, NOT is_new) OR min(at) != max(at)
