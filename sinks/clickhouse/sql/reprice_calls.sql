-- The next page of one project's calls, in the order of the table's key.
SELECT *, day
FROM stored_events FINAL
WHERE project = {project:String} AND day BETWEEN greatest({since:Date}, {day:Date}) AND {until:Date}
    AND (day > {day:Date} OR execution_id >= {execution_id:String})
    AND (day, execution_id, id) > ({day:Date}, {execution_id:String}, {id:String})
    AND kind NOT IN ('checkpoint', 'long_running', 'end')
    -- A cost that is the provider's own figure has no parts.
    AND (input_cost_usd IS NULL OR notEmpty(unpriced_fees) OR NOT {only_unpriced:Bool})
ORDER BY project, day, execution_id, id
LIMIT {rows:UInt64}
