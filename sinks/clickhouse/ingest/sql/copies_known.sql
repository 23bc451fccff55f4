-- What has been settled about the calls that have one of some ids.
WITH {clues:Array(UInt32)} AS clues, project = {project:String} AND day IN {days:Array(Date)} AS wanted
SELECT execution_id, id, way, toUnixTimestamp64Micro(timestamp) / 1e6 AS start, kept_execution_id, kept_id
FROM stored_copies FINAL
WHERE wanted AND (CRC32(id) IN clues OR CRC32(kept_id) IN clues)
