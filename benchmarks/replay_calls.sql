-- A coding agent's threads of 250 calls over 30 days. Every 50th call has a large result, and every 40th follows a pause.
INSERT INTO stored_events (
    project, execution_id, id, version, timestamp, kind, tags, provider, api, model, status, has_usage, input_tokens,
    output_tokens, cache_read_tokens, cache_write_tokens, cost_usd, input_cost_usd, output_cost_usd, input_rate,
    cache_read_rate, cache_write_rate, cache_write_1h_rate, start_tokens, cache_minimum_tokens, cache_needs_mark,
    cache_lifetime_seconds, sets_lifetime, cache_longer_seconds, cache_slack_tokens, may_have_expired, has_shares, follows,
    thread_hash, knows_results, result_chars)
WITH
    intDiv(number, 250) AS run, number % 250 AS step, step % 40 = 0 AS misses,
    if(step % 50 = 0, 21000, 1000) AS result, 20000 + 1200 * step + 20000 * intDiv(step, 50) AS size,
    if(misses, 0, size - result - 200) AS read, read * 5e-7 + (size - read) * 6.25e-6 AS input_usd
SELECT
    {project:String}, concat('run-', toString(run)), hex(sipHash128(number)), 1,
    toDateTime64('2025-12-01 00:00:00', 6, 'UTC') + cityHash64(run) % (30 * 86400) + 20 * step + 900 * intDiv(step, 40), 'chat',
    map('service', concat('agent-', toString(run % 8)), 'team', concat('team-', toString(run % 3))), 'anthropic',
    'anthropic.messages', 'claude-opus-4-6', 200, true, size, 200, read, size - read, input_usd + 0.005, input_usd, 0.005,
    '0.000005', '0.0000005', '0.00000625', '0.00001', 20000, 4096, true, 300, true, 3600, 1024, misses, true, 'counts', 1, true,
    [result * 4]
FROM numbers({first:UInt64}, {count:UInt64})
