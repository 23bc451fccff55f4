-- The published slices that hold an execution for whole, though the version that is being built has more of it.
SELECT project, day, marks, read_at, (project, day) IN (SELECT project, day FROM exported_days) AS has_exports
FROM stored_slices
WHERE is_published AND (version, project, day) IN (
    SELECT version, project, day FROM summed_executions
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {history:String})) AND NOT is_split
        AND execution_hash IN (SELECT execution_hash FROM summed_executions WHERE version = {version:UInt64} AND is_split))
