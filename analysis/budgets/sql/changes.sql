SELECT number, version, actor, is_removed, project, nullIf(per, '') AS per, tags, period, usd, block
FROM stored_budgets FINAL
WHERE project = {project:String}
ORDER BY version DESC
