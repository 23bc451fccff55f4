-- One row for each problem and service. Of a call's offers the largest counts, beyond what warnings claimed of it.
-- A signal's count only if it is one of the `findings`, which leave out what is muted.
WITH by_rule AS
(
    WITH
        -- A longer lifetime makes every write of the service dearer, which leaves this share of its gains.
        toDecimal128({hour_shares:Array(Float64)}[indexOf({hour_services:Array(String)}, service)], 6) AS hour_share,
        kind = 'offer' AND problem = 'cache_miss:expired' AS is_expired,
        arraySum(arrayFilter((amount, at) -> at > {week_start:DateTime64(6, 'UTC')}, amounts, times)) AS recent_amount,
        if(is_expired, s.usd * hour_share > rival, rival * hour_share <= s.usd) AS is_best,
        if(is_expired, toDecimal128(s.usd * hour_share, 12), s.usd) - claimed AS counted,
        if(is_expired, toDecimal128(recent_amount * hour_share, 12), recent_amount) - claimed AS recently_counted
    SELECT
        problem, service, rule, sum(counted) AS rule_usd, sum(greatest(recently_counted, 0)) AS recent,
        uniqExactArrayState(s.executions) AS found_in, max(arrayMax(times)) AS last_at, max(s.example) AS best,
        sumMap(s.by_tag) AS tag_usd, sum(s.usd) AS all_usd
    FROM summed_savings AS s
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String}
        AND kind IN ('claim', 'offer') AND (rule NOT IN {signals:Array(String)} OR problem IN {findings:Array(String)})
        AND NOT hasAny(outranked_by, {findings:Array(String)}) AND is_best AND counted > 0
    GROUP BY problem, service, rule
)
SELECT
    problem, service, sum(rule_usd) AS usd, sum(recent) AS recent_usd, uniqExactArrayMerge(found_in) AS executions, max(last_at) AS last_seen,
    -- The example, and so the advice, is of the rule that has most of the dollars.
    argMax((toString(rule), best.execution_id, best.detection_id, best.model), (rule_usd, best)) AS example,
    arrayFilter((tag, share) -> share * 10 >= sum(all_usd) * 9, (sumMap(tag_usd) AS by_tag).1, by_tag.2) AS shared_tags
FROM by_rule
GROUP BY problem, service
