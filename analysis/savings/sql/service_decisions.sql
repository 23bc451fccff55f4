SELECT
    service, if(is_withdrawn, 'open', 'resolved') AS state, fromUnixTimestamp64Micro(changed_us, 'UTC') AS changed_at,
    if(fixed_us = 0, NULL, fromUnixTimestamp64Micro(fixed_us, 'UTC')) AS fixed_at, note, actor
FROM stored_fixes
WHERE project = {project:String} AND problem = {problem:String}
ORDER BY changed_us DESC
LIMIT 1000
