-- The next page of the rows that one project's imports keep for undoing, in the order of the table's key.
SELECT * EXCEPT (fullness), toString(r.fullness) AS fullness
FROM stored_import_rows AS r FINAL
WHERE project = {project:String} AND import_id >= {import_id:String} AND day BETWEEN {since:Date} AND {until:Date}
    AND (import_id, layout, id, bucket_seconds, grouped_by)
        > ({import_id:String}, {layout:String}, {id:String}, {bucket_seconds:UInt32}, {grouped_by:String})
    -- A cost that is the provider's own figure has no parts.
    AND (input_cost_usd IS NULL OR NOT {only_unpriced:Bool})
ORDER BY project, import_id, layout, id, bucket_seconds, grouped_by
LIMIT {rows:UInt64}
