-- A version falls with the time at which Kafka took the event.
SELECT DISTINCT concat(project, '/', execution_id) AS execution
FROM stored_events
WHERE day < {day:Date32} AND version < {version:UInt64}
