-- When usage begins on its first day, and ends on its last.
SELECT toInt64(toUnixTimestamp(min(timestamp))) AS first, toInt64(toUnixTimestamp(max(timestamp))) AS last
FROM usage
WHERE project = {project:String} AND day IN ({first_day:Date}, {last_day:Date})
    AND ({tag_key:String} = '' OR tags[{tag_key:String}] = {tag_value:String})
