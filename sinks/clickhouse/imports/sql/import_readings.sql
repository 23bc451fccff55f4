-- Which of some imports have the rows of another one, but for the order of day and month.
WITH contents AS
(
    SELECT toString(import_id) AS rows_id, sum(sipHash64(
        toYear(timestamp), least(toMonth(timestamp), toDayOfMonth(timestamp)), greatest(toMonth(timestamp), toDayOfMonth(timestamp)),
        toUnixTimestamp(toDateTime(timestamp, 'UTC')) % 86400, layout, model, toString(tags), fullness)) AS content
    FROM stored_import_rows FINAL
    WHERE project = {project:String} AND (import_id = {rows_id:String} OR import_id IN {others:Array(String)})
    GROUP BY import_id
)
SELECT rows_id FROM contents WHERE content IN (SELECT content FROM contents WHERE rows_id = {rows_id:String})
