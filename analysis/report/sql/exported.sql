-- All that the exports hold, with the part that live calls account for. `by_tag` has each tag's sets, bill and unpriced rows.
WITH arrayMap((key, value) -> concat(key, '\0', value), mapKeys(tags), mapValues(tags)) AS names
SELECT
    day, provider, sum(input_tokens + output_tokens) AS tokens, sum(u.cost_usd) AS cost_usd, sum(u.billed_usd) AS billed_usd,
    sum(unpriced_rows) > 0 AS has_unpriced,
    sumMap(
        names, arrayMap(name -> 1, names), arrayMap(name -> CAST(u.billed_usd AS Decimal(38, 12)), names),
        arrayMap(name -> unpriced_rows > 0, names)) AS by_tag
FROM summed_usage AS u
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = '+' AND tags[{tag_key:String}] = {tag_value:String}
GROUP BY day, provider
ORDER BY day, provider
