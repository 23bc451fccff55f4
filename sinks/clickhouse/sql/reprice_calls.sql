-- The next page of one project's calls, in the order of the table's key.
SELECT *
FROM stored_events FINAL
WHERE project = {project:String} AND execution_id >= {execution_id:String}
    AND (execution_id, id) > ({execution_id:String}, {id:String})
    AND day BETWEEN {since:Date} AND {until:Date}
    AND kind NOT IN ('checkpoint', 'long_running', 'end')
    AND (cost_usd IS NULL OR NOT {only_unpriced:Bool})
ORDER BY project, execution_id, id
LIMIT {rows:UInt64}
