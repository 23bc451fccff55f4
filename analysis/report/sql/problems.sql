-- One problem, or all if it is empty. `trend` has the buckets of `step` seconds, with the detections and the warnings that
-- opened in each. The calls that lack a tag have no label, so all their executions are added up here.
SELECT
    problem, ['info', 'warning', 'critical'][max(gravity)] AS severity, max(latest).3 AS latest_execution,
    sum(p.wasted_usd) AS wasted_usd, sum(p.estimated_burn) AS estimated_burn, max(p.has_unpriced) AS has_unpriced,
    sum(p.executions) AS executions, sum(p.warned_executions) AS warned_executions, min(p.first_seen) AS first_seen,
    max(p.last_seen) AS last_seen, min(openings.1[1]) * 60 AS first_opening, max(openings.1[-1]) * 60 AS last_opening,
    sumMap(p.symptoms) AS symptoms,
    sumMapIf(arrayMap(minute -> intDiv(minute * 60 - {start:Int64}, {step:Int64}), openings.1), openings.2, openings.3, {has_trend:Bool}) AS trend
FROM
(
    SELECT
        problem, executions, warned_executions, gravity, latest, wasted_usd, estimated_burn, has_unpriced, first_seen, last_seen,
        symptoms, openings
    FROM summed_problems
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {history:String})) AND day BETWEEN {since:Date} AND {until:Date}
        AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String} AND ({problem:String} = '' OR problem = {problem:String})
    UNION ALL
    SELECT
        problem, 1, gravity > 1, gravity, (gravity > 1, last_seen, execution_id), wasted_usd, estimated_burn, has_unpriced, first_seen,
        last_seen, symptoms, openings
    FROM execution_problems(
        scope = {history:String}, since = {since:Date}, until = {until:Date}, tag_key = {tag_key:String}, tag_value = {tag_value:String},
        problem = {problem:String}, gravity = {gravity:UInt8})
) AS p
GROUP BY problem
