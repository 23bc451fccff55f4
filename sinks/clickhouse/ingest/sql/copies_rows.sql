SELECT *
FROM stored_events FINAL
WHERE project = {project:String} AND day IN {days:Array(Date)}
    AND execution_id IN (SELECT arrayJoin({keys:Array(Tuple(String, String))}).1)
    AND (execution_id, id) IN {keys:Array(Tuple(String, String))}
