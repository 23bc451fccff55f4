-- Of a database that has finished no migration: whether nothing is in it but what a start from the schema has left.
SELECT 1
WHERE (SELECT count() FROM migrations) > 0
    OR (SELECT count() FROM system.tables WHERE database = currentDatabase() AND name = 'stored_events') = 0
