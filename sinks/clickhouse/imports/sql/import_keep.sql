-- A staged file becomes an import's rows. Small blocks and few threads keep the memory of a large import low.
-- Copies of a call are left to FINAL, which is quicker at it than the insert.
INSERT INTO stored_import_rows
SELECT
    project, layout, id, bucket_seconds, grouped_by, timestamp, provider, model, base_model, tags, service_tier, speed,
    request_tokens, has_usage, requests, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens,
    cache_write_1h_tokens, reasoning_tokens, web_searches, reported_cost_usd,
    if(priced, cost_usd, NULL), if(priced, input_cost_usd, NULL), if(priced, output_cost_usd, NULL),
    input_rate, cache_read_rate, lighter_model, if(priced, lighter_cost_usd, NULL), fullness, {staging_id:String}, 0
FROM staged_usage FINAL
WHERE import_id = {staging_id:String}
    AND NOT throwIf((SELECT sum(file_rows) FROM staged_usage WHERE import_id = {staging_id:String}) < {file_rows:UInt64})
SETTINGS min_insert_block_size_rows = 100000, max_block_size = 8192, max_threads = 2, max_insert_threads = 1,
    max_compress_block_size = 65536, optimize_on_insert = 0
