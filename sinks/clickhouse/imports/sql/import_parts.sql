-- All that the tables of imports hold of a project, whether or not its manifest names it.
SELECT DISTINCT 'staged_usage' AS table, import_id AS id FROM staged_usage WHERE project = {project:String}
UNION ALL
SELECT 'stored_import_rows', toString(import_id) FROM stored_import_rows WHERE project = {project:String} GROUP BY import_id
UNION ALL
SELECT 'stored_usage', concat(day, ' ', version) FROM stored_usage WHERE project = {project:String} GROUP BY day, version
