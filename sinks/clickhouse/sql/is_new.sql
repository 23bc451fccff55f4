-- Of a database that has finished no migration: whether nothing is in it but what a start from the schema has left.
SELECT 1
WHERE EXISTS (SELECT 1 FROM migrations) OR NOT EXISTS (SELECT 1 FROM system.tables WHERE database = currentDatabase() AND name = 'stored_events')
