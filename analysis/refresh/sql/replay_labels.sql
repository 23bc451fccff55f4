-- The rows of a set of tags again for the whole project, and for each of those tags.
INSERT INTO summed_replays (version, project, day, label, tags, service, program, scenario, hour, first_at, last_at, usd)
SELECT version, project, day, each.1 AS own_label, each.2 AS own_tags, service, program, scenario, hour, min(first_at), max(last_at), sum(usd)
FROM (SELECT * FROM summed_replays WHERE version = {version:UInt64} AND label = '*') AS r
ARRAY JOIN arrayPushBack(arrayMap((key, value) -> (concat(key, '=', value), map(key, value)), mapKeys(r.tags), mapValues(r.tags)), ('', map())) AS each
GROUP BY version, project, day, own_label, own_tags, service, program, scenario, hour
