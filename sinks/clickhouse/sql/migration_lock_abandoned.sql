SELECT 1
FROM system.tables
WHERE database = currentDatabase()
    AND name = 'migration_lock'
    AND metadata_modification_time < now() - {seconds:UInt32}
