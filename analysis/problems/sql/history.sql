SELECT *, max(if(state = 'resolved', seen_until, NULL)) OVER (ORDER BY number, changed_at) AS resolved_until
FROM problem_changes
WHERE project = {project:String} AND problem = {problem:String}
ORDER BY number DESC, changed_at DESC
LIMIT {limit:UInt32}
