-- The versions that no reader can need any more, each with the time since when: those that were replaced, those that a
-- killed process left unpublished, and those of settings under which nothing has been built for a week.
SELECT version, project, day
FROM
(
    SELECT
        version, project, day,
        multiIf(
            NOT is_published, toInt64(version) + 3600 * 1000000000,
            max(version * is_published) OVER newer > 0, toInt64(minIf(version, is_published) OVER newer),
            terms != {terms:UInt64}, toInt64(max(version) OVER (PARTITION BY terms)) + 7 * 86400 * 1000000000,
            NULL) AS unused_since
    FROM stored_slices FINAL
    WINDOW newer AS (PARTITION BY terms, project, day ORDER BY version DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
WHERE unused_since < {before:Int64}
QUALIFY min(unused_since) OVER () < {before:Int64} - {slack:Int64}
