DELETE FROM stored_burns WHERE (project, concat(execution_id, '/', event_id)) IN {keys:Array(Tuple(String, String))}
