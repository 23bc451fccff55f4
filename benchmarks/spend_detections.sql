-- What the rules found in the calls of `spend_calls.sql`. One execution in 50 loops, and is warned of its last ten calls.
-- One in ten misses the cache in two calls, which is only noted.
INSERT INTO stored_detections (
    project, execution_id, id, revision, tags, rule, signature, problem, severity, note, suggested_action, evidence,
    opened_at, updated_at, estimated_burn, wasted_usd)
WITH cityHash64(execution_id) % 50 = 0 AS loops
SELECT
    project, execution_id, hex(sipHash128(execution_id)), 1, any(tags), if(loops, 'tool_loop', 'cache_miss') AS rule,
    concat(rule, ':', if(loops, ['search', 'read_file'], ['expired', 'tools'])[1 + cityHash64(execution_id, 1) % 2]) AS name,
    name, if(loops, 'warning', 'info'), 'The same again.', 'look_at_the_execution', '{}', min(timestamp), max(timestamp),
    sum(assumeNotNull(cost_usd)) / if(loops, 1, 2), loops * sum(assumeNotNull(cost_usd))
FROM stored_events
WHERE project = {project:String} AND cityHash64(execution_id) % 50 < 6
    AND if(loops, input_tokens >= 10000, input_tokens BETWEEN 6000 AND 7599)
GROUP BY project, execution_id;

INSERT INTO stored_claims (project, execution_id, event_id, detection_id, revision, rule, updated_at, usd)
SELECT project, execution_id, id, hex(sipHash128(execution_id)), 1, 'tool_loop', timestamp, cost_usd
FROM stored_events
WHERE project = {project:String} AND cityHash64(execution_id) % 50 = 0 AND input_tokens >= 10000;

INSERT INTO stored_burns (project, execution_id, event_id, detection_id, revision, rule, problem, timestamp, usd, saving_usd)
SELECT
    project, execution_id, id, hex(sipHash128(execution_id)), 1, 'cache_miss',
    concat('cache_miss:', ['expired', 'tools'][1 + cityHash64(execution_id, 1) % 2]), timestamp, cost_usd / 2, cost_usd / 2
FROM stored_events
WHERE project = {project:String} AND cityHash64(execution_id) % 50 BETWEEN 1 AND 5 AND input_tokens BETWEEN 6000 AND 7599;
