"""Whatever the views say was wasted beyond what was spent."""

_ABOVE_COST = """
SELECT level, project, name, sum(wasted) AS wasted_usd, sum(cost) AS cost_usd
FROM
(
    SELECT project, execution_id, id, day, ifNull(cost_usd, 0) AS cost, toDecimal128(0, 12) AS wasted FROM calls
    UNION ALL
    SELECT project, execution_id, event_id, day, toDecimal128(0, 12), usd FROM claims
)
ARRAY JOIN ['call', 'day'] AS level, [concat(execution_id, '/', id), toString(day)] AS name
GROUP BY level, project, name
HAVING wasted_usd > cost_usd
UNION ALL
SELECT 'execution', project, execution_id, wasted_usd, cost_usd FROM executions WHERE wasted_usd > cost_usd
"""


def amounts_above_cost(database):
    return database.query(_ABOVE_COST)
