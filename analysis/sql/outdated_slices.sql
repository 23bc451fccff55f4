-- The newest version that is published, and the slices of some projects, or of all, whose facts have changed since theirs.
-- A slice depends on its day's exports, and on the calls of its day and of `reach` days before it.
WITH
    empty({projects:Array(String)}) OR project IN {projects:Array(String)} AS is_wanted,
    now64(3, 'UTC') AS checked_at,
    days AS
    (
        SELECT
            project, day, if(sum(part.marks) = 0, 0, cityHash64(day, sum(part.marks), max(marked_at))) AS own_marks,
            sum(open_writes) != 0 AND max(marked_at) > checked_at - {open_seconds:UInt32} AS is_open,
            groupArrayIf(marked_at, part.marks > 0) AS times, max(exports) AS export_version, max(built) AS last_built,
            -- The LTS engines take no parameter in a window, so the days are scaled instead.
            toUInt16(day) / ({reach:UInt16} + 0.5) AS in_reaches
        FROM
        (
            SELECT
                project, day, marks, open_writes, marked_at, toUInt64(0) AS exports,
                (toUInt64(0), toUInt64(0), toDateTime64(0, 3, 'UTC'), false) AS built
            FROM stored_marks
            WHERE is_wanted
            UNION ALL
            SELECT project, day, 0, 0, toDateTime64(0, 3, 'UTC'), version, (0, 0, toDateTime64(0, 3, 'UTC'), false)
            FROM exported_days
            WHERE is_wanted
            UNION ALL
            SELECT project, day, 0, 0, toDateTime64(0, 3, 'UTC'), 0, (version, marks, read_at, by_sink)
            FROM stored_slices
            WHERE is_wanted AND terms = {terms:UInt64} AND is_published
        ) AS part
        GROUP BY project, day
    )
SELECT
    checked_at, max(last_built.1) AS as_of, maxIf(last_built.3, last_built.4) AS sink_read_at,
    groupArrayIf(
        (toString(project), day, marks, if(empty(unseen), last_built.3, arrayMin(unseen)), export_version != 0),
        marks = 0 OR marks != last_built.2) AS outdated
FROM
(
    SELECT
        *, if(max(is_open) OVER reach, 0, cityHash64(sum(own_marks) OVER reach, export_version)) AS marks,
        arrayFilter(at -> at > last_built.3, groupArrayArray(times) OVER reach) AS unseen
    FROM days
    WINDOW reach AS (PARTITION BY project ORDER BY in_reaches RANGE 1 PRECEDING)
)
