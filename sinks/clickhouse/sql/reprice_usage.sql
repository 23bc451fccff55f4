-- The next page of one project's imported rows, in the order of the table's key.
SELECT * EXCEPT (fullness), toString(u.fullness) AS fullness, day
FROM stored_usage AS u FINAL
WHERE project = {project:String} AND day BETWEEN greatest({since:Date}, {day:Date}) AND {until:Date}
    AND (day, layout, id, bucket_seconds, grouped_by)
        > ({day:Date}, {layout:String}, {id:String}, {bucket_seconds:UInt32}, {grouped_by:String})
    -- A cost that is the provider's own figure has no parts.
    AND (input_cost_usd IS NULL OR NOT {only_unpriced:Bool})
ORDER BY project, day, layout, id, bucket_seconds, grouped_by
LIMIT {rows:UInt64}
