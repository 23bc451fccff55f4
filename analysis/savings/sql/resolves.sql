-- What was said to be fixed, and what took that back. The service is NULL for a whole problem.
-- A service's fix holds from its last known waste, and again from the resolve.
SELECT * FROM
(
    SELECT
        problem, toNullable(service) AS service, changed_us / 1e6 AS changed_at, until_us / 1e6 AS seen_until,
        fixed_us / 1e6 AS fixed_at, true AS by_hand, is_withdrawn
    FROM stored_fixes
    ARRAY JOIN if(is_withdrawn, [seen_until_us], [stopped_us + 1000, seen_until_us + 1000]) AS until_us
    WHERE project = {project:String}
    UNION ALL
    SELECT problem, NULL, toFloat64(changed_at), toFloat64(seen_until), 0, by_hand, toBool(state != 'resolved')
    FROM problem_changes
    WHERE project = {project:String} AND if(by_hand, state IN ('resolved', 'open'), state = 'resolved' AND {automatic:Bool})
)
ORDER BY changed_at, seen_until
