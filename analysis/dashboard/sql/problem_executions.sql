-- The executions that have one problem, by waste and then the latest first, each with the detection that holds most of its waste.
SELECT
    execution_id, ['info', 'warning', 'critical'][gravity] AS severity, example, wasted_usd, estimated_burn, has_unpriced,
    has_unpriced AND gravity > 1 AS waste_is_partial, last_seen
FROM execution_problems(
    scope = {history:String}, since = {since:Date}, until = {until:Date}, tag_key = {tag_key:String}, tag_value = {tag_value:String},
    problem = {problem:String}, gravity = 1)
ORDER BY gravity = 1, wasted_usd DESC, last_seen DESC, execution_id
LIMIT {limit:UInt64} OFFSET {offset:UInt64}
