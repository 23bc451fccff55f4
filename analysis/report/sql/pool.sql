-- Copies every project's events into one. No project's name has a slash, so no two executions get the same id.
INSERT INTO stored_events
SELECT * REPLACE ({pool:String} AS project)
FROM (SELECT * REPLACE (concat(project, '/', execution_id) AS execution_id) FROM stored_events FINAL)
