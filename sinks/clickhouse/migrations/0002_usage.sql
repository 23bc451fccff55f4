-- Usage from providers' exports.

-- Worked out once, on insert, so that a report reads few and narrow columns.
ALTER TABLE stored_events
    ADD COLUMN IF NOT EXISTS day Date MATERIALIZED toDate(timestamp),
    ADD COLUMN IF NOT EXISTS biller LowCardinality(String) MATERIALIZED multiIf(
        provider != '', lower(provider),
        match(model, '(?i)^(anthropic/)?claude'), 'anthropic',
        match(model, '(?i)^(google/|models/)?gemini'), 'google',
        match(model, '(?i)^(openai/|ft:)?(gpt-|chatgpt-|o[1-9]|text-embedding-(3|ada))'), 'openai',
        '') COMMENT 'The provider, or the vendor of the model if the event names none.',
    ADD COLUMN IF NOT EXISTS full_cache_saving_usd Float64
        MATERIALIZED ifNull(input_tokens, 0) * toFloat64(input_rate - cache_read_rate),
    ADD COLUMN IF NOT EXISTS lighter_saving_usd Float64 MATERIALIZED toFloat64(ifNull(cost_usd - lighter_cost_usd, 0));

CREATE TABLE IF NOT EXISTS stored_usage
(
    project LowCardinality(String),
    layout LowCardinality(String),
    id String COMMENT 'The generation id, or a hash of time bucket, model, key, workspace and tier.' CODEC(ZSTD(1)),
    bucket_seconds UInt32,
    grouped_by LowCardinality(String) COMMENT 'What the file tells apart, separated by commas.',
    timestamp DateTime('UTC') COMMENT 'The start of the time bucket.',
    provider LowCardinality(String),
    model LowCardinality(String),
    base_model LowCardinality(String) COMMENT 'Without route or date, so that layouts can be compared.',
    tags Map(LowCardinality(String), String),
    service_tier LowCardinality(String),
    speed LowCardinality(String),
    request_tokens UInt64 COMMENT 'The input that each request had, at least. It decides long-context rates.',

    has_usage Bool COMMENT 'False if a token count was empty.',
    requests Nullable(UInt64) COMMENT 'NULL if the export does not count them.',
    input_tokens UInt64,
    output_tokens UInt64,
    cache_read_tokens UInt64,
    cache_write_tokens UInt64,
    cache_write_1h_tokens UInt64,
    reasoning_tokens UInt64,
    web_searches UInt64,

    reported_cost_usd Nullable(Decimal(38, 12)),
    cost_usd Nullable(Decimal(38, 12)),
    input_cost_usd Nullable(Decimal(38, 12)),
    output_cost_usd Nullable(Decimal(38, 12)),
    input_rate Decimal(38, 12),
    cache_read_rate Decimal(38, 12),
    lighter_model LowCardinality(String),
    lighter_cost_usd Nullable(Decimal(38, 12)),

    fullness UInt256 COMMENT 'Of two rows that match, the higher counts: most tokens first, then most detail.'
)
ENGINE = ReplacingMergeTree(fullness)
ORDER BY (project, layout, id, bucket_seconds, grouped_by);

-- A file waits here until its last row has been read. Its rows with one id add up, unless `copy` keeps them apart.
CREATE TABLE IF NOT EXISTS staged_usage
(
    import_id String,
    staged_at SimpleAggregateFunction(any, UInt32) DEFAULT toUnixTimestamp(now()),
    copy UInt128,
    project SimpleAggregateFunction(any, LowCardinality(String)),
    layout SimpleAggregateFunction(any, LowCardinality(String)),
    id String,
    bucket_seconds UInt32,
    grouped_by SimpleAggregateFunction(any, LowCardinality(String)),
    timestamp SimpleAggregateFunction(any, DateTime('UTC')),
    provider SimpleAggregateFunction(any, LowCardinality(String)),
    model SimpleAggregateFunction(any, LowCardinality(String)),
    base_model SimpleAggregateFunction(any, LowCardinality(String)),
    tags SimpleAggregateFunction(any, Map(String, String)),
    service_tier SimpleAggregateFunction(any, LowCardinality(String)),
    speed SimpleAggregateFunction(any, LowCardinality(String)),
    request_tokens SimpleAggregateFunction(min, UInt64),
    has_usage SimpleAggregateFunction(min, UInt8),
    priced SimpleAggregateFunction(min, UInt8),
    requests SimpleAggregateFunction(sum, Nullable(UInt64)),
    input_tokens SimpleAggregateFunction(sum, UInt64),
    output_tokens SimpleAggregateFunction(sum, UInt64),
    cache_read_tokens SimpleAggregateFunction(sum, UInt64),
    cache_write_tokens SimpleAggregateFunction(sum, UInt64),
    cache_write_1h_tokens SimpleAggregateFunction(sum, UInt64),
    reasoning_tokens SimpleAggregateFunction(sum, UInt64),
    web_searches SimpleAggregateFunction(sum, UInt64),
    reported_cost_usd SimpleAggregateFunction(sum, Nullable(Decimal(38, 12))),
    cost_usd SimpleAggregateFunction(sum, Nullable(Decimal(38, 12))),
    input_cost_usd SimpleAggregateFunction(sum, Nullable(Decimal(38, 12))),
    output_cost_usd SimpleAggregateFunction(sum, Nullable(Decimal(38, 12))),
    input_rate SimpleAggregateFunction(min, Decimal(38, 12)),
    cache_read_rate SimpleAggregateFunction(min, Decimal(38, 12)),
    lighter_model SimpleAggregateFunction(any, LowCardinality(String)),
    lighter_cost_usd SimpleAggregateFunction(sum, Nullable(Decimal(38, 12))),
    fullness UInt256 ALIAS bitShiftLeft(toUInt256(input_tokens + output_tokens), 192)
        + bitShiftLeft(toUInt256(output_tokens), 128)
        + bitShiftLeft(toUInt256(cache_read_tokens), 64)
        + cache_write_tokens + cache_write_1h_tokens + web_searches
        + ifNull(requests, 0) * (1 + has_usage + (reported_cost_usd IS NOT NULL))
)
ENGINE = AggregatingMergeTree
PARTITION BY import_id
ORDER BY (id, bucket_seconds, copy)
TTL toDateTime(staged_at, 'UTC') + INTERVAL 1 DAY;
