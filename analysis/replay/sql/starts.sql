-- The input of each thread's first call, on the first day of some executions.
SELECT project, execution_id, thread_hash, toUInt16(min(day)) AS first_day, toFloat64(argMin(ifNull(input_tokens, 0), timestamp)) AS size
FROM stored_events FINAL
WHERE kind = 'chat' AND input_tokens > 0 AND (project, day, execution_id) IN (
    SELECT project, min(day) AS began, execution_id FROM stored_event_days
    WHERE (project, execution_id) IN {keys:Array(Tuple(String, String))}
    GROUP BY project, execution_id
    HAVING toUInt16(began) < {before:Int32})
GROUP BY project, execution_id, thread_hash
