SELECT project, day, count() AS events
FROM stored_events
WHERE project IN {projects:Array(String)} AND day BETWEEN {since:Date} AND {until:Date}
    AND ({execution:String} = '' OR execution_id = {execution:String})
GROUP BY project, day
ORDER BY project, day
