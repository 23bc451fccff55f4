-- One row for each problem and service. A call's dollars count once: what warnings claimed of it first, and then what
-- the largest other saving has beyond that, within the call's cost.
WITH
    project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AS in_period,
    sumMap(arrayMap((name, value) -> concat(name, '\0', value), mapKeys(tags), mapValues(tags)), arrayMap(name -> part.1, mapKeys(tags))) AS by_tag,
    offers AS
    (
        SELECT c.execution_id AS execution_id, event_id, true AS is_claim, d.problem AS problem, toString(c.rule) AS rule, detection_id, usd
        FROM (SELECT execution_id, event_id, rule, detection_id, usd FROM claims WHERE in_period) AS c
        JOIN
        (
            SELECT execution_id, id, problem FROM stored_detections FINAL
            WHERE project = {project:String} AND execution_id IN (SELECT execution_id FROM stored_waste WHERE in_period)
        ) AS d ON d.execution_id = c.execution_id AND d.id = c.detection_id
        UNION ALL
        SELECT execution_id, event_id, false, toString(problem), toString(rule), detection_id, saving_usd
        FROM stored_burns FINAL
        WHERE in_period AND saving_usd > 0
        -- The offers of each signal that has findings follow here.
    ),
    offered_calls AS
    (
        SELECT
            execution_id, event_id, sumIf(usd, is_claim) AS claimed,
            groupArrayIf((usd, problem, rule, detection_id), is_claim) AS all_claims,
            groupArrayIf((usd, problem, rule, detection_id), NOT is_claim) AS others
        FROM offers
        GROUP BY execution_id, event_id
    ),
    counted AS
    (
        SELECT
            execution_id, timestamp, tags, service,
            arrayJoin(arrayPushBack(all_claims, (greatest(least(best.1, cost) - claimed, 0), best.2, best.3, best.4))) AS part
        FROM
        (
            SELECT
                e.execution_id AS execution_id, timestamp, tags, tags[{service_tag:String}] AS service, cost, claimed, all_claims,
                -- A longer lifetime makes every write of the service dearer, which leaves this share of its gains.
                toDecimal128({hour_shares:Array(Float64)}[indexOf({hour_services:Array(String)}, service)], 6) AS hour_share,
                arrayReverseSort(arrayMap(
                    each -> (if(each.2 = 'cache_miss:expired', toDecimal128(each.1 * hour_share, 12), each.1), each.2, each.3, each.4),
                    others))[1] AS best
            FROM
            (
                SELECT execution_id, id, timestamp, tags, ifNull(cost_usd, 0) AS cost FROM stored_events FINAL
                WHERE in_period AND ({tag_key:String} = '' OR tags[{tag_key:String}] = {tag_value:String})
            ) AS e
            JOIN offered_calls AS o ON o.execution_id = e.execution_id AND o.event_id = e.id
        )
    )
SELECT
    part.2 AS problem, service, sum(part.1) AS usd, sumIf(part.1, timestamp > {week_start:DateTime64(6, 'UTC')}) AS recent_usd,
    uniqExact(execution_id) AS executions, max(timestamp) AS last_seen,
    argMax((part.3, execution_id, part.4), (rule_usd, part.1, timestamp, execution_id, part.4)) AS example,
    arrayFilter((tag, share) -> share * 10 >= usd * 9, by_tag.1, by_tag.2) AS shared_tags
-- The example, and so the advice, is of the rule that has most of the dollars.
FROM (SELECT *, sum(part.1) OVER (PARTITION BY part.2, service, part.3) AS rule_usd FROM counted WHERE part.1 > 0)
GROUP BY problem, service
