SELECT project, started_at, now64(6, 'UTC') AS now FROM stored_repriced_pages FINAL WHERE NOT is_settled
