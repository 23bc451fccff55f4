-- Of an event's copies on different days, the one that Kafka took first counts. The others get a row that outranks them.
INSERT INTO stored_events (project, execution_id, id, timestamp, version, is_deleted)
SELECT project, execution_id, id, toDateTime64(arrayJoin(later_days), 6, 'UTC'), 0xFFFFFFFFFFFFFFFF, 1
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
