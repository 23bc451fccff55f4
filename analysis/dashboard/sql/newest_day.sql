-- The newest day with usage in some projects. A day in the future, from a wrong clock, counts only if there is no other.
SELECT day
FROM
(
    (SELECT day FROM stored_events WHERE project IN {projects:Array(String)} AND day <= {today:Date} ORDER BY day DESC LIMIT 1)
    UNION ALL
    (SELECT day FROM exported_days WHERE project IN {projects:Array(String)} AND day <= {today:Date} ORDER BY day DESC LIMIT 1)
    UNION ALL
    SELECT DISTINCT day FROM stored_events WHERE project IN {projects:Array(String)} AND day > {today:Date}
    UNION ALL
    SELECT DISTINCT day FROM exported_days WHERE project IN {projects:Array(String)} AND day > {today:Date}
)
ORDER BY day > {today:Date}, day DESC
LIMIT 1
-- A second thread would read ahead.
SETTINGS max_threads = 1
