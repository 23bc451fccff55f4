-- One row for each service and hour in which ten minutes cost several times what is usual.
-- Usual is the costliest ten minutes of that hour and its neighbours, as the median over the seven days before, or as
-- on the same day a week before if that was more: jobs come in bursts, and not on the minute. For an hour in which the
-- service is mostly idle, it is the median over the hours in which it is not. A service's first day is not judged.
-- Nor are coding agents' log files: one person's work has no usual rate.
CREATE OR REPLACE VIEW spend_rate AS
WITH
    slots AS
    (
        SELECT
            tags[{service_tag:String}] AS service, toInt64(intDiv(toUnixTimestamp(timestamp), 300)) AS slot,
            toFloat64(sum(assumeNotNull(cost_usd))) AS cost, min(timestamp) AS first_at, max(timestamp) AS last_at
        FROM stored_events FINAL
        WHERE project = {project:String} AND day BETWEEN greatest({since:Date}, toDate(9)) - 9 AND {until:Date} AND cost_usd > 0
            AND api NOT IN ('claude_code.log', 'codex.log')
        GROUP BY service, slot
    ),
    hours AS
    (
        SELECT
            service, intDiv(slot, 12) + shift AS hour, max(ten_minutes) AS near, maxIf(ten_minutes, shift = 0) AS peak,
            groupArrayIf((ten_minutes, cost, first_at, last_at), shift = 0) AS own
        FROM
        (
            SELECT *, sum(cost) OVER (PARTITION BY service ORDER BY slot RANGE BETWEEN 1 PRECEDING AND CURRENT ROW) AS ten_minutes
            FROM slots
        )
        ARRAY JOIN [-1, 0, 1] AS shift
        GROUP BY service, hour
    ),
    judged AS
    (
        SELECT
            service, peak, own,
            least(intDiv(hour - min(hour) OVER (PARTITION BY service ORDER BY hour RANGE BETWEEN 192 PRECEDING AND CURRENT ROW), 24), 7) AS days,
            greatest(
                arrayReverseSort(groupArray(near) OVER (same_hour RANGE BETWEEN 7 PRECEDING AND 1 PRECEDING))[greatest(intDiv(days + 1, 2), 1)],
                max(near) OVER (same_hour RANGE BETWEEN 7 PRECEDING AND 7 PRECEDING)) AS for_the_hour,
            arraySort(groupArrayIf(peak, peak > 0) OVER (
                PARTITION BY service ORDER BY hour RANGE BETWEEN 192 PRECEDING AND 2 PRECEDING)) AS when_busy,
            if(for_the_hour > 0, for_the_hour, when_busy[intDiv(length(when_busy), 2) + 1]) AS usual
        FROM hours
        WINDOW same_hour AS (PARTITION BY service, hour % 24 ORDER BY intDiv(hour, 24))
    )
SELECT
    service, arrayMin(high.3) AS first_at, arrayMax(high.4) AS last_at,
    round(greatest(arraySum(high.2) - length(high) * usual / 2, peak - usual), 9) AS usd,
    round(peak, 9) AS ten_minutes_usd, round(usual, 9) AS usual_usd
FROM
(
    SELECT *, arrayFilter(each -> each.1 >= {factor:Float64} * usual AND each.1 - usual >= {min_usd:Float64}, own) AS high
    FROM judged
    WHERE days > 0 AND usual > 0
)
WHERE notEmpty(high) AND toDate(last_at) >= {since:Date};
