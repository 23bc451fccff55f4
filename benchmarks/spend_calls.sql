-- The calls from `first` on, `count` of them, of `total` in `days` days. An execution has 20 calls in two minutes.
-- There are 8 models, 6 services, 12 teams and 500 customers, and a release a week. One call in 200 fails.
-- An execution's first call reads the prompt's start from the cache 19 times in 20, but in one service never.
-- One execution in 100 repeats an earlier one.
INSERT INTO stored_events (
    project, execution_id, id, version, timestamp, kind, tags, provider, api, model, status, duration_seconds, has_usage,
    input_tokens, output_tokens, cache_read_tokens, cost_usd, input_cost_usd, output_cost_usd, input_rate, cache_read_rate,
    cache_write_rate, cache_write_1h_rate, lighter_model, lighter_cost_usd, request_hash, start_hash, sent_tools_hash,
    sent_system_hash, opens_conversation, start_tokens, carried, cache_minimum_tokens, cache_seconds)
WITH
    intDiv(number, 20) AS run,
    number % 20 AS turn,
    run % 6 AS service,
    toDateTime64({first_day:Date}, 6, 'UTC') + run * 20 * ({days:UInt64} * 86400 - 120) / {total:UInt64} + turn * 6 AS at,
    toUInt64(run - 606 * (run % 100 = 99 AND run > 606)) AS task,
    kind = 'chat' AS is_call,
    is_call AND cityHash64(number, 'status') % 200 = 0 AS fails,
    is_call AND NOT fails AS succeeds,
    cityHash64(task, 'model') % 8 AS choice,
    is_call AND choice < 3 AS quality,
    succeeds * (2000 + turn * 800 + cityHash64(number, 'input') % 800) AS input,
    succeeds * if(turn = 0, 2000 * (service != 0 AND cityHash64(run, 'cache') % 20 != 0), 2000 + (turn - 1) * 800) AS read,
    succeeds * (cityHash64(number, 'output') % 900) AS output,
    succeeds * toDecimal128('0.000002', 12) AS rate,
    toDecimal128((input - read) * 20 + read * 2, 12) / 10000000 AS input_cost,
    toDecimal128(output * 10, 12) / 1000000 AS output_cost
SELECT
    {project:String}, lower(hex(sipHash128(run))), concat('chatcmpl-', hex(sipHash128(number, kind))), 1, at, kind,
    map(
        'service', concat('service-', toString(service)), 'team', concat('team-', toString(run % 12)),
        'customer', concat('customer-', toString(cityHash64(run) % 500)),
        'release', toString(toMonday(toDateTime({first_day:Date}) + intDiv(run * 20 * {days:UInt64} * 86400, {total:UInt64})))),
    if(is_call, 'openai', ''), if(is_call, 'openai.chat', ''), if(is_call, concat('model-', toString(choice)), ''),
    if(fails, 429, 200), if(is_call, 0.5 + output / 100, NULL), succeeds, input, output, read,
    input_cost + output_cost, input_cost, output_cost, rate, rate / 10, rate, rate,
    if(quality, 'model-7', ''), if(quality, (input_cost + output_cost) / 5, NULL),
    is_call * cityHash64(task, turn), is_call * cityHash64(service),
    if(is_call, hex(cityHash64(service, 'tools')), ''), if(is_call, hex(cityHash64(service, 'system')), ''),
    is_call AND turn = 0, is_call * 2000,
    if(succeeds AND turn > 0, map('search', turn * 300, 'read_file', turn * 200), map()), 1024, 300
FROM numbers({first:UInt64}, {count:UInt64})
ARRAY JOIN if(number % 20 = 19, ['chat', 'end'], ['chat']) AS kind;
