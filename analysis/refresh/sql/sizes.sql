SELECT project, day, count() AS events FROM stored_events WHERE (project, day) IN {slices:Array(Tuple(String, Date))} GROUP BY project, day
