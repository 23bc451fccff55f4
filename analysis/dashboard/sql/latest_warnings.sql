-- The executions that were last at warning or above, each with the detection that holds most of its waste.
SELECT
    execution_id, ['info', 'warning', 'critical'][max(gravity)] AS severity, max(costliest).4 AS example, sum(p.wasted_usd) AS wasted_usd,
    max(has_unpriced) AS waste_is_partial, max(warned_at) AS last_seen, count() OVER () AS total
FROM execution_problems(
    scope = {history:String}, since = {since:Date}, until = {until:Date}, tag_key = {tag_key:String}, tag_value = {tag_value:String},
    problem = '', gravity = 2) AS p
WHERE gravity > 1
GROUP BY execution_id
ORDER BY last_seen DESC, execution_id
LIMIT {limit:UInt64}
