-- The latest change of each problem: of one project or of all, and of those that changed since a time.
SELECT * FROM
(
    SELECT
        *,
        max(if(state = 'resolved', seen_until, NULL)) OVER (PARTITION BY project, problem ORDER BY number, changed_at) AS resolved_until
    FROM problem_changes
    WHERE {project:String} = '' OR project = {project:String}
)
WHERE changed_at >= toDateTime({since:UInt32}, 'UTC')
ORDER BY number DESC, changed_at DESC
LIMIT 1 BY project, problem
