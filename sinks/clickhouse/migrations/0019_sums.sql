CREATE TABLE IF NOT EXISTS summed_burns
(
    version UInt64,
    project LowCardinality(String),
    day Date,
    execution_id String CODEC(ZSTD(1)),
    event_id String CODEC(ZSTD(1)),
    timestamp DateTime64(6, 'UTC'),
    rule LowCardinality(String),
    problem LowCardinality(String),
    detection_id String COMMENT 'Empty for a miss that only the refresh has found.' CODEC(ZSTD(1)),
    usd Decimal(38, 12),
    saving_usd Decimal(38, 12)
)
ENGINE = MergeTree
ORDER BY (version, project, day, execution_id);
