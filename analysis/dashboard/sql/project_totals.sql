-- All that is stored of some projects.
SELECT project, sum(part.cost) AS cost_usd, sum(part.wasted) AS wasted_usd, max(part.warned_at) AS last_warning
FROM
(
    SELECT project, ifNull(cost_usd, 0) AS cost, toDecimal128(0, 12) AS wasted, NULL AS warned_at
    FROM usage
    WHERE project IN {projects:Array(String)}
    UNION ALL
    SELECT project, toDecimal128(0, 12), wasted_usd, updated_at
    FROM detections
    WHERE project IN {projects:Array(String)} AND severity != 'info'
) AS part
GROUP BY project
