-- The next page of one project's imported rows, in the order of the table's key.
SELECT * EXCEPT (fullness), toString(u.fullness) AS fullness
FROM stored_usage AS u FINAL
WHERE project = {project:String} AND layout >= {layout:String}
    AND (layout, id, bucket_seconds, grouped_by)
        > ({layout:String}, {id:String}, {bucket_seconds:UInt32}, {grouped_by:String})
    AND toDate(timestamp) BETWEEN {since:Date} AND {until:Date}
    -- A cost that is the provider's own figure has no parts.
    AND (input_cost_usd IS NULL OR NOT {only_unpriced:Bool})
ORDER BY project, layout, id, bucket_seconds, grouped_by
LIMIT {rows:UInt64}
