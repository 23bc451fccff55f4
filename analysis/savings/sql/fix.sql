-- A problem's dollars and the executions of the services that had it, before a moment and since.
-- Before goes back to the problem's first dollars, though one day at least and no further than the period.
WITH
    had AS
    (
        SELECT execution, sum(amount - claimed) AS usd
        FROM summed_savings
        ARRAY JOIN executions AS execution, amounts AS amount
        WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = ''
            AND problem = {problem:String} AND kind IN ('claim', 'offer')
        GROUP BY execution
    ),
    runs AS
    (
        SELECT
            began <= {fixed_at:DateTime64(6, 'UTC')} AS is_before, began, service, ifNull(had.usd, 0) AS usd,
            max(is_before AND usd > 0) OVER (PARTITION BY service) AS service_had_it,
            least(minIf(began, is_before AND usd > 0) OVER (), {fixed_at:DateTime64(6, 'UTC')} - INTERVAL 1 DAY) AS start
        FROM
        (
            SELECT cityHash64(execution_id) AS execution, assumeNotNull(min(first_seen)) AS began, max(tags[{service_tag:String}]) AS service
            FROM summed_executions
            WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND calls > 0
            GROUP BY execution
        ) AS e
        LEFT JOIN had USING (execution)
    )
SELECT
    countIf(is_before) AS executions_before, sumIf(usd, is_before) AS usd_before,
    countIf(NOT is_before) AS executions_since, sumIf(usd, NOT is_before) AS usd_since,
    arraySort(groupUniqArray(toString(service))) AS services
FROM runs
WHERE service_had_it AND began >= start
