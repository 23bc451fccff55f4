-- A call's dollars count once: what warnings claimed of it first, and then what its best offer has beyond that.
-- Which offer is best is known only when a period is asked about, because a signal can be muted, and a longer lifetime
-- has a price. So a call keeps its signals' offers, the best of the rules', and that of its expired cache.
INSERT INTO summed_savings
WITH
    (project, day) IN {slices:Array(Tuple(String, Date))} AS is_rebuilt,
    toDecimal128(0, 12) AS nothing,
    -- Each is an amount, a problem, a rule, a detection, a kind and for a miss its saving.
    found AS
    (
        SELECT
            project, day, execution_id, event_id AS id, (usd, problem, toString(rule), detection_id, 1, nothing) AS part
        FROM (SELECT * FROM claims WHERE is_rebuilt AND usd > 0) AS c
        JOIN
        (
            SELECT project, execution_id, id AS detection_id, problem FROM stored_detections FINAL
            WHERE (project, execution_id) IN (SELECT project, execution_id FROM stored_waste WHERE is_rebuilt)
        ) AS d USING (project, execution_id, detection_id)
        UNION ALL
        SELECT
            project, day, execution_id, event_id,
            (if(kind = 2, saving_usd, usd), toString(problem), toString(rule), detection_id, kind, if(kind = 2, nothing, saving_usd))
        FROM summed_burns
        ARRAY JOIN [2, 3, 4] AS kind
        WHERE version = {version:UInt64} AND [
            saving_usd > 0, rule = 'cache_miss' AND saving_usd = 0, problem = 'cache_miss:expired' AND saving_usd > 0][kind - 1]
        UNION ALL
        SELECT
            project, day, call.execution_id, call.event_id,
            (call.usd, concat(signal, if(service = '', '', ':'), service), toString(signal), '', 2, nothing)
        FROM summed_findings
        ARRAY JOIN calls AS call
        WHERE version = {version:UInt64}
    ),
    by_call AS
    (
        WITH
            arraySum(each -> each.1 * (each.5 = 1), parts) AS claimed,
            arrayFilter(each -> each.5 = 2 AND each.2 = 'cache_miss:expired', parts) AS expired,
            arrayFilter(each -> each.5 = 2 AND each.2 != 'cache_miss:expired', parts) AS others,
            arrayFirstIndex(each -> each.3 NOT IN {signals:Array(String)}, others) AS best_of_rules
        SELECT
            project, day, execution_id, id, timestamp, model, cache_needs_mark, tags[{service_tag:String}] AS service,
            CAST(mapSort(mapFilter((key, value) -> key != '', tags)) AS Map(String, String)) AS call_tags,
            (cache_write_tokens - cache_write_1h_tokens) * (cache_write_1h_rate - cache_write_rate) AS premium,
            -- Each part, with what is claimed of it, its rival, and the signals that offer more.
            arrayConcat(
                arrayMap(each -> (each, nothing, nothing, []), arrayFilter(each -> each.5 != 2, parts)),
                arrayMap(each -> (each, claimed, others[1].1, []), expired),
                arrayResize(
                    arrayMap((each, place) -> (each, claimed, expired[1].1, arraySlice(others.2, 1, place - 1)), others, arrayEnumerate(others)),
                    if(best_of_rules = 0, length(others), best_of_rules))) AS entries,
            ifNull(cost_usd, 0) AS cost
        FROM (SELECT *, day FROM stored_events FINAL WHERE is_rebuilt) AS e
        JOIN
        (
            SELECT project, day, execution_id, id, arrayReverseSort(groupArray(part)) AS parts FROM found GROUP BY ALL
        ) AS f USING (project, day, execution_id, id)
    )
SELECT
    {version:UInt64}, project, day, each.1 AS label, each.2 AS label_tags, kind, service, problem, rule, outranked_by,
    max((net, timestamp, execution_id, detection_id, toString(model))),
    -- Only a tag that has nearly all of a saving is shown.
    (
        arrayFilter((tag, usd) -> usd * 100 >= total, (sumMap(names, arrayMap(name -> amount, names)) AS by_tag).1, by_tag.2),
        arrayFilter(usd -> usd * 100 >= total, by_tag.2)),
    sum(amount) AS total, groupArray(amount), groupArray(timestamp), groupArray(cityHash64(execution_id)), claimed, rival,
    cache_needs_mark AND kind > 2 AS needs_mark, sum(saving), sum(premium)
FROM
(
    SELECT
        *, entry.1.2 AS problem, entry.1.3 AS rule, entry.1.4 AS detection_id, entry.1.5 AS kind, entry.1.6 AS saving,
        entry.3 AS rival, entry.4 AS outranked_by, if(kind = 2, least(entry.1.1, cost), entry.1.1) - entry.2 AS net,
        rival > 0 OR (problem = 'cache_miss:expired' AND entry.2 > 0) AS competes, entry.2 * competes AS claimed, net + claimed AS amount,
        arrayMap((key, value) -> concat(key, '\0', value), mapKeys(call_tags), mapValues(call_tags)) AS names
    FROM by_call
    ARRAY JOIN entries AS entry
    WHERE net > 0
)
ARRAY JOIN arrayConcat(
    [('', map()), ('*', call_tags)],
    arrayMap((key, value) -> (concat(key, '=', value), map(key, value)), mapKeys(call_tags), mapValues(call_tags))) AS each
GROUP BY project, day, label, label_tags, kind, service, problem, rule, outranked_by, needs_mark, claimed, rival, if(competes, (execution_id, id), ('', ''))
