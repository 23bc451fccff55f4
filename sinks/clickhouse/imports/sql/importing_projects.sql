SELECT DISTINCT project FROM
(
    SELECT DISTINCT project FROM stored_manifests
    UNION ALL SELECT DISTINCT project FROM stored_import_rows
    UNION ALL SELECT DISTINCT toString(project) FROM staged_usage
)
ORDER BY project
