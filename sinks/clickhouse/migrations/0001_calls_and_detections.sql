-- The stored_ tables may hold several copies of a row. The views show one.

-- Calls and marks share a table, because they share an execution's ids.
-- It has no partitions: copies of an event can differ in time, and rows merge only within a partition.
CREATE TABLE IF NOT EXISTS stored_events
(
    project LowCardinality(String),
    execution_id String CODEC(ZSTD(1)),
    id String CODEC(ZSTD(1)),
    version UInt64 COMMENT 'Highest for the copy that Kafka took first. To replace a row, insert it with version + 1.' CODEC(Delta, LZ4),
    timestamp DateTime64(6, 'UTC') CODEC(Delta, LZ4),
    kind LowCardinality(String),
    tags Map(LowCardinality(String), String),
    provider LowCardinality(String),
    api LowCardinality(String),
    model LowCardinality(String),
    status UInt16,
    error LowCardinality(String),
    service_tier LowCardinality(String),
    speed LowCardinality(String),
    duration_seconds Nullable(Float64),
    tool_names Array(LowCardinality(String)),
    name String COMMENT 'The name of a checkpoint, or the outcome of an execution.',

    has_usage Bool COMMENT 'False if the provider reported no usage at all.',
    input_tokens Nullable(UInt64) COMMENT 'All input, cache included. NULL is unknown.',
    output_tokens Nullable(UInt64) COMMENT 'All output, reasoning included. NULL is unknown.',
    cache_read_tokens UInt64,
    cache_write_tokens UInt64,
    cache_write_1h_tokens UInt64,
    reasoning_tokens UInt64,
    input_audio_tokens UInt64,
    cache_audio_read_tokens UInt64,
    output_audio_tokens UInt64,
    input_image_tokens UInt64,
    output_image_tokens UInt64,
    audio_seconds Float64,
    characters UInt64,
    rerank_searches UInt64,
    web_searches UInt64,

    reported_cost_usd Nullable(Decimal(38, 12)) COMMENT 'What the provider said that it cost.',
    cost_usd Nullable(Decimal(38, 12)) COMMENT 'NULL is unpriced.',
    input_cost_usd Nullable(Decimal(38, 12)),
    output_cost_usd Nullable(Decimal(38, 12)),
    input_rate Decimal(38, 12) COMMENT 'Dollars per fresh input token. 0 if unpriced.',
    cache_read_rate Decimal(38, 12) COMMENT 'Dollars per token read from the cache. 0 if unpriced.',
    lighter_model LowCardinality(String) COMMENT 'Empty unless the model is quality-tier.',
    lighter_cost_usd Nullable(Decimal(38, 12)) COMMENT 'The same usage on the lighter model.'
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, execution_id, id);

CREATE TABLE IF NOT EXISTS stored_detections
(
    project LowCardinality(String),
    execution_id String COMMENT 'Empty for a spend signal.',
    id String,
    revision UInt64,
    tags Map(LowCardinality(String), String),
    rule LowCardinality(String),
    signature String,
    severity LowCardinality(String),
    note String CODEC(ZSTD(1)),
    confidence Float64,
    suggested_action LowCardinality(String),
    evidence String COMMENT 'A JSON object.' CODEC(ZSTD(1)),
    opened_at DateTime64(6, 'UTC'),
    updated_at DateTime64(6, 'UTC'),
    estimated_burn Decimal(38, 12) COMMENT 'Burns overlap: do not add them.',
    wasted_usd Decimal(38, 12) COMMENT 'The share that can be added up.',
    blocks Bool
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (project, execution_id, id);

CREATE TABLE IF NOT EXISTS stored_claims
(
    project LowCardinality(String),
    execution_id String,
    event_id String COMMENT 'The id of the call. Empty for the sum over calls too old to name.',
    detection_id String,
    revision UInt64,
    rule LowCardinality(String),
    updated_at DateTime64(6, 'UTC'),
    usd Decimal(38, 12) COMMENT 'The dollars of this call that the detection holds.'
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (project, execution_id, event_id, detection_id);
