-- The replicas of a replicated database share a table's UUID, but need not share the database's.
SELECT database, toString(uuid) AS uuid FROM system.tables WHERE database = currentDatabase() AND name = 'migrations'
