-- All that is stored of some projects. Without live calls, or where a warned execution is unpriced, waste is unknown.
SELECT
    project, sum(part.cost) AS cost_usd, sum(part.billed) AS billed_usd, sum(part.wasted) AS wasted_usd,
    max(part.warned_at) AS last_warning, max(part.unpriced) AS has_unpriced,
    NOT max(part.live) OR max(part.unpriced_warning) AS waste_is_partial
FROM
(
    SELECT
        project, ifNull(cost_usd, 0) AS cost, ifNull(billed_usd, 0) AS billed, toDecimal128(0, 12) AS wasted,
        NULL AS warned_at, source = 'live' AS live, cost_usd IS NULL AS unpriced, 0 AS unpriced_warning
    FROM usage
    WHERE project IN {projects:Array(String)}
    UNION ALL
    SELECT project, toDecimal128(0, 12), toDecimal128(0, 12), wasted_usd, updated_at, 0, 0, 0
    FROM detections
    WHERE project IN {projects:Array(String)} AND severity != 'info'
    UNION ALL
    SELECT DISTINCT project, toDecimal128(0, 12), toDecimal128(0, 12), toDecimal128(0, 12), NULL, 0, 0, 1
    FROM calls
    WHERE (cost_usd IS NULL OR priced_later) AND (project, execution_id) IN (
        SELECT project, execution_id FROM stored_detections WHERE project IN {projects:Array(String)} AND severity != 'info')
) AS part
GROUP BY project
