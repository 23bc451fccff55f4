-- Exports of one day may split it differently: by hour or not, by key or not, in another layout.
-- Each step gives up one distinction, and keeps the fullest of the splits that then cover the same usage.
CREATE OR REPLACE VIEW counted_splits AS
WITH
    splits AS
    (
        SELECT
            project, provider, day, layout, grouped_by, bucket_seconds, base_model,
            if(grouped_by LIKE '%workspace%', tags['workspace'], '') AS workspace,
            if(grouped_by LIKE '%api_key%', tags['api_key'], '') AS api_key,
            grouped_by LIKE '%model%' AS by_model,
            grouped_by LIKE '%workspace%' AS by_workspace,
            grouped_by LIKE '%api_key%' AS by_key,
            sum(fullness) AS held
        FROM stored_usage FINAL
        GROUP BY ALL
    ),
    per_key AS
    (
        SELECT * FROM splits
        QUALIFY 1 = rank() OVER (
            PARTITION BY project, provider, day, base_model, by_model, layout, by_workspace, workspace, by_key, api_key
            ORDER BY held DESC, bucket_seconds, length(grouped_by) DESC, grouped_by)
    ),
    per_workspace AS
    (
        SELECT * EXCEPT (total) FROM
        (
            SELECT *, sum(held) OVER (
                PARTITION BY project, provider, day, base_model, by_model, layout, by_workspace, workspace, by_key) AS total
            FROM per_key
        )
        QUALIFY 1 = rank() OVER (
            PARTITION BY project, provider, day, base_model, by_model, layout, by_workspace, workspace
            ORDER BY total DESC, by_key DESC)
    ),
    per_model AS
    (
        SELECT * EXCEPT (total) FROM
        (
            SELECT *, sum(held) OVER (PARTITION BY project, provider, day, base_model, by_model, layout, by_workspace) AS total
            FROM per_workspace
        )
        QUALIFY 1 = rank() OVER (
            PARTITION BY project, provider, day, base_model, by_model
            ORDER BY total DESC, by_workspace DESC, layout)
    )
SELECT project, provider, day, layout, grouped_by, bucket_seconds, base_model, workspace, api_key
FROM (SELECT *, sum(held) OVER (PARTITION BY project, provider, day, by_model) AS total FROM per_model)
QUALIFY 1 = rank() OVER (PARTITION BY project, provider, day ORDER BY total DESC, by_model DESC);

-- counted_splits reads every import, so its answer is kept in stored_splits, which each import and undo renews.
CREATE OR REPLACE VIEW imported_usage AS
SELECT * EXCEPT (fullness, grouped_by, base_model, request_tokens, import_id), day, import_id, model_key
FROM stored_usage FINAL
WHERE sipHash64(
    project, provider, day, layout, grouped_by, bucket_seconds, base_model,
    if(grouped_by LIKE '%workspace%', tags['workspace'], ''),
    if(grouped_by LIKE '%api_key%', tags['api_key'], '')
) IN (SELECT arrayJoin(splits) FROM stored_splits FINAL);

CREATE OR REPLACE VIEW exported_days AS
SELECT DISTINCT project, provider, day FROM stored_usage;

CREATE OR REPLACE VIEW imports AS
SELECT project, import_id, imported_at, file, layout, rows, first_day, last_day, cost_usd, billed_usd
FROM (SELECT project, import_id, imported_at, file, layout FROM stored_imports FINAL) AS listed
LEFT JOIN
(
    SELECT
        project, import_id, count() AS rows, minOrNull(day) AS first_day, maxOrNull(day) AS last_day,
        sum(r.cost_usd) AS cost_usd, sum(coalesce(r.reported_cost_usd, r.cost_usd)) AS billed_usd
    FROM stored_import_rows AS r FINAL
    GROUP BY project, import_id
) AS held USING (project, import_id);
