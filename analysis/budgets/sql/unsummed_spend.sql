-- What one budget covers on the days whose sums are outdated. Spend without its `per` tag is in no such budget.
SELECT
    if({per:String} = '', '', tags[{per:String}]) AS value, sum(ifNull(cost_usd, 0)) AS usd,
    toBool(max(cost_usd IS NULL AND ifNull(input_tokens, 0) > 0)) AS has_unpriced
FROM usage
WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND day IN {outdated:Array(Date)}
    AND (empty({names:Array(String)}) OR arrayAll((name, wanted) -> tags[name] = wanted, {names:Array(String)}, {values:Array(String)}))
GROUP BY value
HAVING {per:String} = '' OR value != ''
