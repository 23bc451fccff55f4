-- A call's dollars count once: what warnings claimed of it first, then what its best offer has beyond that, and then
-- what the fixes of the cache gain beyond both. Those add up, because each was replayed on top of the one before.
-- A growing history is dear because it is not cached, so what context_bloat claimed goes to those fixes first. The claim
-- keeps the part of that which such a fix costs elsewhere.
-- Which offer is best is known only when a period is asked about, because a signal can be muted. So a call keeps its
-- signals' offers, and the best of the rules'.
INSERT INTO summed_savings (
    version, project, day, label, tags, kind, service, model, problem, rule, outranked_by, example, by_tag, usd, executions, calls, hours)
WITH
    (project, day) IN {slices:Array(Tuple(String, Date))} AS is_rebuilt,
    toDecimal128(0, 12) AS nothing,
    -- Each is an amount, a problem, a rule, a detection and a kind. Kind 5 is an offer that mends the cache.
    found AS
    (
        SELECT
            project, day, execution_id, event_id AS id, (usd, problem, toString(rule), detection_id, 1) AS part
        FROM (SELECT * FROM claims WHERE is_rebuilt AND usd > 0) AS c
        JOIN
        (
            SELECT project, execution_id, id AS detection_id, problem FROM stored_detections FINAL
            WHERE (project, execution_id) IN (SELECT project, execution_id FROM stored_waste WHERE is_rebuilt)
        ) AS d USING (project, execution_id, detection_id)
        UNION ALL
        SELECT project, day, execution_id, event_id, (if(kind IN (2, 5), saving, burn), toString(problem), toString(rule), detection, kind)
        FROM
        (
            SELECT project, day, execution_id, event_id, rule, problem, max(detection_id) AS detection, sum(usd) AS burn, sum(saving_usd) AS saving
            FROM summed_burns
            WHERE version = {version:UInt64}
            GROUP BY project, day, execution_id, event_id, rule, problem
        )
        ARRAY JOIN if(rule = 'cache_miss', [if(saving = 0, 3, 4), 5], [2]) AS kind
        WHERE if(kind IN (2, 5), saving, burn) > 0 AND (kind != 4 OR problem IN {netted:Array(String)})
        UNION ALL
        SELECT
            project, day, call.execution_id, call.event_id,
            (call.usd, concat(signal, if(service = '', '', ':'), service), toString(signal), '', 2)
        FROM summed_findings
        ARRAY JOIN calls AS call
        WHERE version = {version:UInt64}
    ),
    by_call AS
    (
        WITH
            ifNull(cost_usd, 0) AS cost,
            arraySum(each -> each.1 * (each.5 = 1), parts) AS claimed,
            arrayFilter(each -> each.5 = 2, parts) AS offers,
            arrayFirstIndex(each -> each.3 NOT IN {signals:Array(String)}, offers) AS best_of_rules,
            arrayFirst(each -> each.5 = 1 AND startsWith(each.2, 'context_bloat') AND empty(offers), parts) AS bloat,
            greatest(claimed - bloat.1, offers[best_of_rules].1) AS taken,
            arraySort(each -> each.2 IN {netted:Array(String)}, arrayFilter(each -> each.5 = 5, parts)) AS mends,
            arrayMap(so_far -> greatest(least(so_far, cost) - taken, nothing), arrayCumSum(mends.1)) AS mended,
            arrayMap(so_far -> least(so_far, bloat.1), mended) AS moved,
            arrayFilter((problem, rule) -> rule IN {signals:Array(String)}, offers.2, offers.3) AS by_signals
        SELECT
            project, day, execution_id, id, timestamp, model, bloat.1 > 0 AS has_moved, tags[{service_tag:String}] AS service,
            CAST(mapSort(mapFilter((key, value) -> key != '', tags)) AS Map(String, String)) AS call_tags,
            -- Each part, with what counts of it, and the signals that come before it.
            arrayConcat(
                arrayMap(each -> (each, each.1 - moved[-1] * (each = bloat), []), arrayFilter(each -> each.5 NOT IN (2, 5), parts)),
                arrayResize(
                    arrayMap((each, place) -> (each, least(each.1, cost) - claimed, arraySlice(offers.2, 1, place - 1)), offers, arrayEnumerate(offers)),
                    if(best_of_rules = 0, length(offers), best_of_rules)),
                arrayMap((each, place) -> (each, mended[place] - mended[place - 1], by_signals), mends, arrayEnumerate(mends)),
                arrayMap(
                    (each, place) -> (bloat, (moved[place] - moved[place - 1]) * (each.2 IN {netted:Array(String)}), [each.2]),
                    mends, arrayEnumerate(mends))) AS entries
        FROM (SELECT *, day FROM stored_events FINAL WHERE is_rebuilt) AS e
        JOIN
        (
            SELECT project, day, execution_id, id, arrayReverseSort(groupArray(part)) AS parts FROM found GROUP BY ALL
        ) AS f USING (project, day, execution_id, id)
    )
SELECT
    {version:UInt64}, project, day, each.1 AS label, each.2 AS label_tags, kind, service, if(label = '*', model, '') AS set_model,
    problem, rule, outranked_by,
    max((amount, timestamp, execution_id, detection_id, toString(model))),
    -- Only a tag that has nearly all of a saving is shown.
    (
        arrayFilter((tag, usd) -> usd * 100 >= total, (sumMap(names, arrayMap(name -> amount, names)) AS by_tag).1, by_tag.2),
        arrayFilter(usd -> usd * 100 >= total, by_tag.2)),
    sum(amount) AS total, groupUniqArray(cityHash64(execution_id)), count(),
    arrayZip(minMap(hour, [toFloat64(timestamp)]).2, maxMap(hour, [toFloat64(timestamp)]).2, sumMap(hour, [toFloat64(amount)]).2)
FROM
(
    SELECT
        *, entry.1.2 AS problem, entry.1.3 AS rule, entry.1.4 AS detection_id, if(entry.1.5 = 5, 2, entry.1.5) AS kind,
        entry.2 AS amount, entry.3 AS outranked_by, [toHour(timestamp)] AS hour,
        arrayMap((key, value) -> concat(key, '\0', value), mapKeys(call_tags), mapValues(call_tags)) AS names
    FROM by_call
    ARRAY JOIN entries AS entry
    -- What is left of a gain that a warning has claimed is rounding.
    WHERE amount > if(entry.1.5 = 5 AND NOT has_moved, toDecimal128('0.000000001', 12), nothing)
)
ARRAY JOIN arrayConcat(
    [('', map()), ('*', call_tags)],
    arrayMap((key, value) -> (concat(key, '=', value), map(key, value)), mapKeys(call_tags), mapValues(call_tags))) AS each
GROUP BY project, day, label, label_tags, kind, service, set_model, problem, rule, outranked_by
