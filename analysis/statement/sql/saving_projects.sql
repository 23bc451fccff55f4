SELECT DISTINCT project FROM summed_savings
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = '' AND kind IN ('claim', 'offer')
    AND project != {pool:String}
