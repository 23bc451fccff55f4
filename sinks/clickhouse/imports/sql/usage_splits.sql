-- Exports of one day may split it differently: by hour or not, by key or not, in another layout, under a key's old name.
-- Each step gives up one distinction, and keeps the fullest of the splits that then cover the same usage.
-- For each day and provider of a new version: whether what counts names models, and the splits that do not count.
WITH
    splits AS
    (
        SELECT
            provider, day, layout, grouped_by, bucket_seconds, base_model, split, held,
            indexOf({names:Array(String)}, name) AS renamed,
            if(renamed > 0 AND day <= {untils:Array(Date)}[renamed], {latest_names:Array(String)}[renamed], name) AS latest_name,
            latest_name != name AS has_old_name,
            if(latest_name = name, own_workspace, extract(latest_name, '(?s) ?workspace=(.*)$')) AS workspace,
            if(by_key, latest_name, '') AS api_key,
            grouped_by LIKE '%model%' AS by_model,
            grouped_by LIKE '%workspace%' AS by_workspace,
            grouped_by LIKE '%api_key%' AS by_key
        FROM
        (
            SELECT
                provider, day, layout, grouped_by, bucket_seconds, base_model, owner AS name, split,
                if(grouped_by LIKE '%workspace%', tags['workspace'], '') AS own_workspace, sum(fullness) AS held
            FROM stored_usage FINAL
            WHERE project = {project:String} AND day IN {days:Array(Date)} AND version = {version:UInt64}
            GROUP BY ALL
        )
    ),
    per_key AS
    (
        SELECT *, 1 = rank() OVER (
            PARTITION BY provider, day, base_model, by_model, layout, by_workspace, workspace, by_key, api_key
            ORDER BY held DESC, bucket_seconds, length(grouped_by) DESC, grouped_by, has_old_name, split) AS in_key
        FROM splits
    ),
    per_workspace AS
    (
        SELECT * EXCEPT (total), in_key AND 1 = rank() OVER (
            PARTITION BY provider, day, base_model, by_model, layout, by_workspace, workspace
            ORDER BY total DESC, by_key DESC) AS in_workspace
        FROM
        (
            SELECT *, sum(held * in_key) OVER (
                PARTITION BY provider, day, base_model, by_model, layout, by_workspace, workspace, by_key) AS total
            FROM per_key
        )
    ),
    per_model AS
    (
        SELECT * EXCEPT (total), in_workspace AND 1 = rank() OVER (
            PARTITION BY provider, day, base_model, by_model ORDER BY total DESC, by_workspace DESC, layout) AS in_model
        FROM
        (
            SELECT *, sum(held * in_workspace) OVER (
                PARTITION BY provider, day, base_model, by_model, layout, by_workspace) AS total
            FROM per_workspace
        )
    ),
    per_day AS
    (
        SELECT day, provider, base_model, split,
            in_model AND 1 = rank() OVER (PARTITION BY provider, day ORDER BY total DESC, by_model DESC) AS counts
        FROM (SELECT *, sum(held * in_model) OVER (PARTITION BY provider, day, by_model) AS total FROM per_model)
    )
SELECT day, provider, toBool(maxIf(base_model != '', counts)) AS by_model, groupArrayIf(split, NOT counts) AS lesser_splits
FROM per_day
GROUP BY day, provider
ORDER BY day, provider
SETTINGS max_block_size = 8192, max_threads = 2
