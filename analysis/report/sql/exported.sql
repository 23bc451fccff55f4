-- All that the exports hold, with the part that live calls account for.
SELECT
    day, provider, sum(input_tokens + output_tokens) AS tokens, sum(u.cost_usd) AS cost_usd, sum(u.billed_usd) AS billed_usd,
    sum(unpriced_rows) > 0 AS has_unpriced
FROM summed_usage AS u
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = '+'
GROUP BY day, provider
ORDER BY day, provider
