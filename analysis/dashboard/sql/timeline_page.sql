SELECT * FROM timeline ORDER BY place LIMIT {limit:UInt64} OFFSET {offset:UInt64}
