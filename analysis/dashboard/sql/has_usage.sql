SELECT 1 FROM summed_usage
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = {label:String}
LIMIT 1
