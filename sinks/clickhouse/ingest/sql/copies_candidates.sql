-- Rows that may be copies of some calls, the oldest version first. FINAL would read the whole of their days.
WITH
    {clues:Array(UInt32)} AS clues, toUnixTimestamp64Micro(timestamp) / 1e6 AS start,
    greatest(start - {until:Float64}, {since:Float64} - end) AS gap
SELECT
    execution_id, id, api, recorder, start, start + ifNull(duration_seconds, 0) AS end, version, response_id,
    model, input_tokens, output_tokens
FROM stored_events
PREWHERE gap <= {longest_gap:Float64}
WHERE project = {project:String} AND day IN {days:Array(Date)}
    AND NOT is_deleted AND kind NOT IN ('checkpoint', 'long_running', 'end')
    AND (
        CRC32(id) IN clues OR CRC32(response_id) IN clues
        OR (gap <= {gap:Float64} AND CRC32(concat(execution_id, '/', toString(ifNull(input_tokens, 0)))) IN clues)
        OR (gap <= 0 AND end >= {first_end:Float64} AND CRC32(toString(ifNull(input_tokens, 0))) IN clues))
ORDER BY version
