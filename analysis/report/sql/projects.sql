-- Every project that has calls, exports or a signal's state.
SELECT DISTINCT project FROM
(
    SELECT DISTINCT project FROM stored_events
    UNION ALL SELECT DISTINCT project FROM exported_days
    UNION ALL SELECT DISTINCT project FROM stored_signal_states
)
ORDER BY project
