SELECT
    project, execution_id, calls, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens,
    cost_usd, wasted_usd, unpriced_calls
FROM executions
WHERE {everything:Bool} OR (project, execution_id) IN {keys:Array(Tuple(String, String))}
