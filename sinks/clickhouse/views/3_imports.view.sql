-- Which version of stored_usage counts for each day. One insert into stored_manifests changes all of a project's.
CREATE OR REPLACE VIEW exported_days AS
SELECT project, each.day AS day, each.provider AS provider, each.by_model AS by_model, each.version AS version
FROM stored_manifests FINAL
ARRAY JOIN days AS each;

-- ClickHouse fixes a table's parts when it meets its name, and it opens a view only after the statement around it.
-- So through this view the rows are never older than the manifest, whose version they could otherwise still lack.
CREATE OR REPLACE VIEW usage_versions AS
SELECT *, day, model_key FROM stored_usage FINAL;

CREATE OR REPLACE VIEW imported_usage AS
SELECT * EXCEPT (fullness, grouped_by, base_model, request_tokens, version, day, import_id, model_key), day, import_id, model_key
FROM usage_versions
WHERE (project, day, version) IN (SELECT project, day, version FROM exported_days);

CREATE OR REPLACE VIEW imports AS
SELECT project, import_id, imported_at, file, layout, rows, first_day, last_day, cost_usd, billed_usd
FROM
(
    SELECT
        project, JSONExtractString(entry, 'import_id') AS import_id, JSONExtractString(entry, 'rows_id') AS rows_id,
        parseDateTime64BestEffort(JSONExtractString(entry, 'imported_at'), 6, 'UTC') AS imported_at,
        JSONExtractString(entry, 'file') AS file, JSONExtractString(entry, 'layout') AS layout
    FROM stored_manifests AS m FINAL
    ARRAY JOIN JSONExtractArrayRaw(m.imports) AS entry
) AS listed
LEFT JOIN
(
    SELECT
        project, import_id AS rows_id, count() AS rows, minOrNull(day) AS first_day, maxOrNull(day) AS last_day,
        sum(r.cost_usd) AS cost_usd, sum(coalesce(r.reported_cost_usd, r.cost_usd)) AS billed_usd
    FROM stored_import_rows AS r FINAL
    GROUP BY project, rows_id
) AS held USING (project, rows_id);
