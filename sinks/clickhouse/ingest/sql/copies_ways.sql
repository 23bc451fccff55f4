-- The readers that some projects' calls came from on some days, and the projects that have had copies on them.
WITH project IN {projects:Array(String)} AND day IN {days:Array(Date)} AS wanted
SELECT DISTINCT project, api, recorder, false AS has_copies FROM stored_events
WHERE wanted AND NOT is_deleted AND kind NOT IN ('checkpoint', 'long_running', 'end')
UNION ALL
SELECT DISTINCT project, '', '', true FROM stored_copies WHERE wanted
