-- The rows of summed_savings that count. A signal's do only if it is one of the `findings`, which leave out what is muted.
-- A fix that makes other calls dearer leaves a share of its gains. A claim that gave way to it has the rest.
SELECT
    *, concat(problem, '\0', service) AS name,
    {shares:Array(Float64)}[indexOf({shared:Array(String)}, if(kind = 'claim', concat(outranked_by[1], '\0', service), name))] AS left_of_gains,
    multiIf(kind = 'claim', 1 - left_of_gains, problem IN {netted:Array(String)}, left_of_gains, 1) AS share,
    if(share = 1, usd, toDecimal128(toFloat64(usd) * share + 1e-12, 12)) AS net_usd
FROM summed_savings
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String}
    AND kind IN ('claim', 'offer') AND (rule NOT IN {signals:Array(String)} OR problem IN {findings:Array(String)})
    AND NOT hasAny(outranked_by, {findings:Array(String)}) AND share > 0
