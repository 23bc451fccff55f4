DELETE FROM {table:Identifier} WHERE (project, id) IN {keys:Array(Tuple(String, String))}
