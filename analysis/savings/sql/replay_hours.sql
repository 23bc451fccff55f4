SELECT scenario AS name, service, groupArray((began, ended, saved)) AS hours
FROM
(
    SELECT service, scenario, min(first_at) AS began, max(last_at) AS ended, sum(usd) AS saved
    FROM summed_replays
    WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String}
        AND scenario IN {scenarios:Array(String)}
    GROUP BY service, scenario, day, hour
)
GROUP BY scenario, service
