-- Every project that has calls, detections, exports or a signal's state.
SELECT DISTINCT project FROM
(
    SELECT DISTINCT project FROM stored_marks
    UNION ALL SELECT DISTINCT project FROM exported_days
    UNION ALL SELECT DISTINCT project FROM stored_signal_states
)
ORDER BY project
