SELECT DISTINCT model
FROM summed_usage
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {history:String})) AND label = ''
