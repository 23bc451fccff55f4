-- One row for each rise in the usual cost of a service's executions: of a release against the one that ran most just
-- before it, or of a day against the seven before. Where a day has too few executions, a week is held against the week
-- before. It looks back 14 days before the period.
-- The usual cost is the geometric mean, which one runaway hardly moves. Costs vary widely by themselves, so a rise also
-- has to be four standard errors of the logarithms. Nor is it a rise where many more calls have only an upper bound for a cost.
-- It reads the sums of `scope`, or the calls if that is empty.
CREATE OR REPLACE VIEW cost_rises AS
WITH
    day BETWEEN greatest({since:Date}, toDate(14)) - 14 AND {until:Date} AS in_reach,
    runs AS
    (
        SELECT
            service, max(part.release) AS release, min(at) AS began, began AS last_began, toFloat64(sum(usd)) AS cost,
            -- These add up, so the same arithmetic serves a day, a week and a release.
            arrayConcat([1., log(cost), log(cost) * log(cost)], sumForEach(counts)) AS sums, map(max(dearest_call).2, toUInt64(1)) AS models
        FROM
        (
            SELECT
                execution_id, tags[{service_tag:String}] AS service, if(tags['release'] != '', tags['release'], tags['version']) AS release,
                timestamp AS at, assumeNotNull(cost_usd) AS usd, (usd, toString(model)) AS dearest_call,
                CAST([1, ifNull(input_tokens, 0), cache_read_tokens, ifNull(output_tokens, 0), ifNull(input_tokens, 0) * cost_is_upper_bound] AS Array(Float64)) AS counts
            FROM stored_events FINAL
            WHERE {scope:String} = '' AND project = {project:String} AND in_reach AND cost_usd > 0
            UNION ALL
            SELECT
                execution_id, tags[{service_tag:String}], if(tags['release'] != '', tags['release'], tags['version']), began, cost_usd,
                (dearest_call.1, dearest_call.2), counts
            FROM summed_executions
            WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND is_split AND cost_usd > 0
        ) AS part
        GROUP BY service, execution_id
        UNION ALL
        SELECT service, release, first_at, last_at, cost, sums, models FROM summed_runs
        WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String}))
    ),
    -- Each execution counts twice: on its release's day, and on its service's day whatever the release.
    days AS
    (
        SELECT
            service, by_release, if(by_release, r.release, '') AS release, toDate(began) AS day, min(began) AS first_at,
            max(last_began) AS last_at, sumForEach(sums) AS own, sumMap(models) AS own_models, sum(cost) AS own_usd
        FROM runs AS r
        ARRAY JOIN [true, false] AS by_release
        GROUP BY service, by_release, release, day
    ),
    spans AS
    (
        SELECT
            *,
            (sumForEach(own) OVER whole, sumMap(own_models) OVER whole) AS all_days, min(day) OVER whole AS first_day,
            max(last_at) OVER whole AS last_of_all, sumIf(own[1], day >= {since:Date}) OVER whole AS in_period,
            (sumForEach(own) OVER week, sumMap(own_models) OVER week) AS last_week,
            (sumForEach(own) OVER week_before, sumMap(own_models) OVER week_before) AS the_week_before,
            (sumForEach(own) OVER before, sumMap(own_models) OVER before) AS days_before,
            -- A weekend, or a day's first hours, may have only the nightly jobs. It has fewer executions, and costs less.
            own[1] >= 0.7 * avg(own[1]) OVER before OR own_usd > avg(own_usd) OVER before AS is_full_day
        FROM days
        WINDOW
            whole AS (PARTITION BY service, by_release, release),
            week AS (whole ORDER BY day RANGE BETWEEN 6 PRECEDING AND CURRENT ROW),
            week_before AS (whole ORDER BY day RANGE BETWEEN 13 PRECEDING AND 7 PRECEDING),
            before AS (whole ORDER BY day RANGE BETWEEN 7 PRECEDING AND 1 PRECEDING)
    ),
    pairs AS
    (
        SELECT
            service, by_release, release, first_at AS began, if(by_release, last_of_all, last_at) AS ended,
            if(by_release, if(running.1 = '', '(none)', running.1), '') AS previous_release,
            if(by_release, in_period, own[1] * (day >= {since:Date} AND is_full_day)) AS counted,
            multiIf(by_release, all_days, own[1] >= {min_executions:UInt32}, (own, own_models), last_week) AS after,
            multiIf(by_release, running.2, own[1] >= {min_executions:UInt32}, days_before, the_week_before) AS earlier,
            after.1 AS new, after.2 AS new_models, earlier.1 AS old, earlier.2 AS old_models
        FROM
        (
            SELECT *, argMaxIf((release, last_week), (day, own[1], first_at), last_week.1[1] >= {min_executions:UInt32}) OVER (
                PARTITION BY service, by_release ORDER BY first_at, release ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS running
            FROM spans
        )
        WHERE NOT by_release OR day = first_day
    ),
    rises AS
    (
        SELECT
            *, new[2] / new[1] AS new_log, old[2] / old[1] AS old_log,
            sqrt(greatest(new[3] / new[1] - new_log * new_log, 0) / new[1] + greatest(old[3] / old[1] - old_log * old_log, 0) / old[1]) AS error
        FROM pairs
        WHERE counted > 0 AND least(new[1], old[1]) >= {min_executions:UInt32}
            AND new_log - old_log >= greatest(log(1 + {growth:Float64}), 4 * error)
            AND new[8] / greatest(new[5], 1) - old[8] / greatest(old[5], 1) <= 0.2
    )
-- A rise shows on several days, until the days before have caught up. The first describes it.
-- One that a release explains is not told again by day.
SELECT
    service, release, previous_release, min(began) AS first_at, max(ended) AS last_at,
    round(sum((exp(new_log) - exp(old_log)) * counted), 9) AS usd, toUInt64(sum(counted)) AS executions,
    round(exp(argMin(old_log, began)), 9) AS usual_usd_before, round(exp(argMin(new_log, began)), 9) AS usual_usd,
    argMin(old[4] / old[1], began) AS calls_before, argMin(new[4] / new[1], began) AS calls,
    argMin(old[5] / old[4], began) AS input_tokens_before, argMin(new[5] / new[4], began) AS input_tokens,
    argMin(old[7] / old[4], began) AS output_tokens_before, argMin(new[7] / new[4], began) AS output_tokens,
    argMin(old[6] / greatest(old[5] - old[8], 1), began) AS cached_share_before,
    argMin(new[6] / greatest(new[5] - new[8], 1), began) AS cached_share,
    argMin(arrayReduce('argMax', mapKeys(old_models), mapValues(old_models)), began) AS model_before,
    argMin(arrayReduce('argMax', mapKeys(new_models), mapValues(new_models)), began) AS model
FROM (SELECT *, groupArrayIf(toDate(began), by_release) OVER (PARTITION BY service) AS deploys FROM rises)
WHERE by_release OR NOT arrayExists(deploy -> toDate(began) BETWEEN deploy AND deploy + 13, deploys)
GROUP BY service, release, previous_release;

CREATE OR REPLACE VIEW cost_regression AS
SELECT * FROM cost_rises(
    project = {project:String}, since = {since:Date}, until = {until:Date}, service_tag = {service_tag:String},
    growth = {growth:Float64}, min_executions = {min_executions:UInt32}, scope = '');
