-- The rows of a set of tags again for the whole project, and for each of those tags. The table adds them up.
INSERT INTO summed_usage
SELECT u.* REPLACE (each.1 AS label, each.2 AS tags, cityHash64(each.2) AS tags_hash)
FROM (SELECT * FROM summed_usage WHERE version = {version:UInt64} AND label = '*') AS u
ARRAY JOIN arrayPushBack(arrayMap((key, value) -> (concat(key, '=', value), map(key, value)), mapKeys(u.tags), mapValues(u.tags)), ('', map())) AS each
