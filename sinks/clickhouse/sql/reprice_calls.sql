-- The next page of one project's calls, in the order of the table's key.
SELECT *
FROM stored_events FINAL
WHERE project = {project:String} AND execution_id >= {execution_id:String}
    AND (execution_id, id) > ({execution_id:String}, {id:String})
    AND day BETWEEN {since:Date} AND {until:Date}
    AND kind NOT IN ('checkpoint', 'long_running', 'end')
    -- A cost that is the provider's own figure has no parts.
    AND (input_cost_usd IS NULL OR notEmpty(unpriced_fees) OR NOT {only_unpriced:Bool})
ORDER BY project, execution_id, id
LIMIT {rows:UInt64}
