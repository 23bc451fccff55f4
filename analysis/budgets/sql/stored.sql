SELECT project, nullIf(per, '') AS per, tags, period, usd, block
FROM
(
    SELECT * FROM stored_budgets WHERE {project:String} = '' OR project = {project:String}
    ORDER BY version DESC LIMIT 1 BY project, id
)
WHERE NOT is_removed
ORDER BY project, id
