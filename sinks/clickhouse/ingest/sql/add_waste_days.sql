-- A warning can hold calls from before the day on which it opened. It belongs to those days too.
INSERT INTO stored_detection_days
WITH {everything:Bool} OR (project, execution_id) IN {keys:Array(Tuple(String, String))} AS wanted
SELECT
    project, day, execution_id, id, precedence, rule, signature, severity, note, opened_at, updated_at,
    estimated_burn, wasted_usd, problem
FROM (SELECT *, precedence FROM stored_detections FINAL WHERE wanted) AS warnings
JOIN
(
    SELECT DISTINCT project, day, execution_id, arrayJoin(claims.detection_id) AS id FROM stored_waste FINAL WHERE wanted
) AS held USING (project, execution_id, id)
WHERE day < toDate(opened_at) OR toDate(updated_at) - day NOT BETWEEN 0 AND 99
