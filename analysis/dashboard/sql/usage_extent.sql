-- When the period's usage begins and ends, and its last call that is not in the future.
SELECT
    toInt64(toUnixTimestamp(min(first_at))) AS first, toInt64(toUnixTimestamp(max(last_at))) AS last,
    toInt64(toUnixTimestamp(least(maxIf(last_at, source = 'live' AND first_at <= now()), now()))) AS last_call,
    max(source = 'export') AS has_exports
FROM summed_usage
WHERE (version, project, day) IN (SELECT * FROM slices(scope = {scope:String})) AND label = {label:String} AND tags[{tag_key:String}] = {tag_value:String}
