-- The newest day with usage. A day in the future, from a wrong clock, counts only if there is no other.
SELECT day
FROM
(
    SELECT DISTINCT toDate(timestamp) AS day FROM stored_events WHERE project = {project:String}
    UNION ALL
    SELECT DISTINCT toDate(timestamp) AS day FROM stored_usage WHERE project = {project:String}
)
ORDER BY day > {today:Date}, day DESC
LIMIT 1
