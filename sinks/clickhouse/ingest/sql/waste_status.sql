-- Of some executions, those whose waste that counts is not all that was published, or has dollars that name no call.
WITH {everything:Bool} OR (project, execution_id) IN {keys:Array(Tuple(String, String))} AS wanted
SELECT project, execution_id, sum(usd) = 0 AS is_settled, max(unnamed) AS has_unnamed
FROM
(
    SELECT
        wasted_usd AS usd,
        wasted_usd > 0 AND (project, execution_id, id) NOT IN (
            SELECT project, execution_id, detection_id FROM stored_claims WHERE wanted
            GROUP BY project, execution_id, detection_id HAVING min(event_id) != '') AS unnamed,
        project, execution_id
    FROM stored_detections FINAL
    WHERE wanted AND execution_id != '' AND severity != 'info'
    UNION ALL
    SELECT -arraySum(claims.usd), 0, project, execution_id FROM stored_waste FINAL WHERE wanted
)
GROUP BY project, execution_id
HAVING NOT is_settled OR has_unnamed
