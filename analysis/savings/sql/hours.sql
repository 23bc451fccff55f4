-- Of all problems, or of some.
SELECT problem AS name, service, groupArray((began, ended, net)) AS hours
FROM
(
    SELECT problem, service, min(hour.1) AS began, max(hour.2) AS ended, sum(hour.3 * share) AS net
    FROM counted
    ARRAY JOIN counted.hours AS hour
    WHERE empty({problems:Array(String)}) OR problem IN {problems:Array(String)}
    GROUP BY problem, service, floor(hour.1 / 3600)
)
GROUP BY problem, service
