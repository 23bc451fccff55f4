SELECT first_at, last_at, details FROM summed_findings
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND signal = {signal:String}
ORDER BY day, first_at, details
