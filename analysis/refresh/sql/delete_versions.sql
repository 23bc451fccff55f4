ALTER TABLE {table:Identifier} DELETE WHERE (version, project, day) IN {versions:Array(Tuple(UInt64, String, Date))}
