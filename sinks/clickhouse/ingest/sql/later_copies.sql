-- Of an event's copies on different days, the one that Kafka took first counts. These are the others.
SELECT project, execution_id, id, arrayJoin(later_days) AS day
FROM
(
    SELECT
        project, execution_id, id,
        argMax(day, (version, day)) AS first_day, arrayFilter(other -> other != first_day, groupUniqArray(day)) AS later_days
    FROM stored_event_days
    WHERE (project, execution_id) IN {keys:Array(Tuple(String, String))}
    GROUP BY project, execution_id, id
    HAVING min(day) != max(day)
)
