SELECT 1
FROM system.tables
WHERE database = currentDatabase()
    AND name = {table:String}
    AND metadata_modification_time < now() - {seconds:UInt32}
