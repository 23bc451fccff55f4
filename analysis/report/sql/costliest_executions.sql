-- What each cost and wasted in the period, on the calls that have the tag.
SELECT * FROM
(
    (
        SELECT execution_id, calls, cost_usd, wasted_usd, unpriced_calls, toBool(gravity > 1 AND unknown_waste_calls > 0) AS waste_is_partial
        FROM summed_executions
        WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND NOT is_split
            AND (is_leading OR {tag_key:String} != '' OR {limit:UInt64} > {leading:UInt64}) AND calls > 0 AND tags[{tag_key:String}] = {tag_value:String}
        ORDER BY cost_usd DESC, execution_id
        LIMIT {limit:UInt64}
    )
    UNION ALL
    WITH tags[{tag_key:String}] = {tag_value:String} AS has_tag
    SELECT
        execution_id, sumIf(calls, has_tag) AS own_calls, sumIf(cost_usd, has_tag), sumIf(wasted_usd, has_tag), sumIf(unpriced_calls, has_tag),
        toBool((max(gravity) > 1 OR sum(wasted_usd) > 0) AND sum(unknown_waste_calls) > 0)
    FROM summed_executions
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND is_split
    GROUP BY execution_id
    HAVING own_calls > 0
)
ORDER BY cost_usd DESC, execution_id
LIMIT {limit:UInt64}
