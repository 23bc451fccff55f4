-- What one budget covers, for each value of its `per` tag, on the days whose sums are not outdated.
SELECT
    if({per:String} = '', '', tags[{per:String}]) AS value, sum(cost_usd) AS usd, toBool(max(has_unpriced_input)) AS has_unpriced
FROM summed_usage
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND day NOT IN {outdated:Array(Date)}
    AND multiIf({per:String} != '' AND empty({names:Array(String)}), startsWith(label, concat({per:String}, '=')), label = {label:String})
    AND arrayAll((name, wanted) -> tags[name] = wanted, {names:Array(String)}, {values:Array(String)})
GROUP BY value
HAVING {per:String} = '' OR value != ''
