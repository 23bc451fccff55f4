INSERT INTO summed_problems
SELECT
    {version:UInt64}, project, day, each.1 AS label, each.2 AS label_tags, problem, count(), countIf(gravity > 1), max(gravity),
    max((gravity > 1, last_seen, execution_id)), sum(wasted_usd), sum(estimated_burn), max(has_unpriced), min(first_seen),
    max(last_seen), sumMap(symptoms), sumMap(openings)
FROM
(
    SELECT * REPLACE (CAST(tags AS Map(String, String)) AS tags)
    FROM execution_problems(
        scope = {built:String}, since = {since:Date}, until = {until:Date}, tag_key = '', tag_value = '', problem = '', gravity = 1)
    WHERE NOT is_split
)
ARRAY JOIN arrayPushBack(arrayMap((key, value) -> (concat(key, '=', value), map(key, value)), mapKeys(tags), mapValues(tags)), ('', map())) AS each
GROUP BY project, day, label, label_tags, problem
