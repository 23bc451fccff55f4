-- The keys of the tags in some projects' usage, by the dollars that carry them.
SELECT toString(arrayJoin(names)) AS key
FROM
(
    SELECT mapKeys(tags) AS names, sum(ifNull(cost_usd, 0)) AS usd
    FROM usage
    WHERE project IN {projects:Array(String)} AND day BETWEEN {since:Date} AND {until:Date} AND ({tag_key:String} = '' OR tags[{tag_key:String}] = {tag_value:String})
    GROUP BY names
)
GROUP BY key
ORDER BY sum(usd) DESC, key
LIMIT {limit:UInt64}
