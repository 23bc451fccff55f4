-- Tables that a period is asked of are ordered by day, so that a question reads only its days. None has partitions:
-- an event may carry any date, and one batch of odd dates would then make hundreds of parts.
-- With fsync, an insert is on disk before the sink commits its offsets.

-- model_key is the same for claude-4.6-opus-20260205, anthropic/claude-opus-4.6 and claude-opus-4-6,
-- and for claude-opus-4-0 and claude-opus-4-20250514.
ALTER TABLE stored_events_v1
    ADD COLUMN IF NOT EXISTS model_key LowCardinality(String) MATERIALIZED arrayStringConcat(arraySort(
        word -> match(word, '^\\d+$'),
        arrayFilter(word -> word != '0', splitByRegexp('[-.]', replaceRegexpOne(
            replaceRegexpOne(lower(toString(model)), '^(?:.*/)?(?:ft:)?([^:@]*).*$', '\\1'),
            '-(20\\d\\d-?\\d\\d-?\\d\\d|\\d\\d-20\\d\\d|00\\d|latest)$', '')))), '-'),
    ADD COLUMN IF NOT EXISTS is_deleted UInt8 DEFAULT 0 COMMENT 'Cancels the copies of an event on this day.';

CREATE TABLE IF NOT EXISTS stored_events AS stored_events_v1
ENGINE = ReplacingMergeTree(version, is_deleted)
ORDER BY (project, day, execution_id, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

ALTER TABLE stored_events ADD INDEX IF NOT EXISTS by_execution execution_id TYPE bloom_filter(0.01) GRANULARITY 1;

-- Copies of an event merge only within a day. This finds those that carry different days.
CREATE TABLE IF NOT EXISTS stored_event_days
(
    project LowCardinality(String),
    execution_id String CODEC(ZSTD(1)),
    day Date,
    id String CODEC(ZSTD(1)),
    version UInt64 CODEC(Delta, LZ4)
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, execution_id, day, id)
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1;

CREATE MATERIALIZED VIEW IF NOT EXISTS fill_event_days TO stored_event_days AS
SELECT project, execution_id, toDate(timestamp) AS day, id, version FROM stored_events WHERE NOT is_deleted;

INSERT INTO stored_events SELECT * FROM stored_events_v1 FINAL;

ALTER TABLE stored_detections_v1
    ADD COLUMN IF NOT EXISTS precedence UInt128
        MATERIALIZED bitShiftLeft(toUInt128(indexOf(['warning', 'critical'], toString(severity))), 64) + revision
        COMMENT 'Severity, then revision: a replay under other settings cannot take back a warning.';

CREATE TABLE IF NOT EXISTS stored_detections AS stored_detections_v1
ENGINE = ReplacingMergeTree(precedence)
ORDER BY (project, execution_id, id)
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1;

-- A detection again, for each day on which it was open or holds waste.
CREATE TABLE IF NOT EXISTS stored_detection_days
(
    project LowCardinality(String),
    day Date,
    execution_id String,
    id String,
    precedence UInt128,
    rule LowCardinality(String),
    signature String,
    severity LowCardinality(String),
    note String CODEC(ZSTD(1)),
    opened_at DateTime64(6, 'UTC'),
    updated_at DateTime64(6, 'UTC'),
    estimated_burn Decimal(38, 12),
    wasted_usd Decimal(38, 12) COMMENT 'As published. What counts is in stored_waste.'
)
ENGINE = ReplacingMergeTree(precedence)
ORDER BY (project, day, execution_id, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- A wrong clock can stretch a detection over decades, so beside its first day it gets at most its last 100.
CREATE MATERIALIZED VIEW IF NOT EXISTS fill_detection_days TO stored_detection_days AS
SELECT
    project, day, execution_id, id, precedence, rule, signature, severity, note, opened_at, updated_at,
    estimated_burn, wasted_usd
FROM stored_detections
ARRAY JOIN arrayPushFront(
    arrayMap(
        back -> toDate(updated_at) - back,
        range(toUInt8(least(greatest(toDate(updated_at) - toDate(opened_at), 0), 100)))),
    toDate(opened_at)) AS day
WHERE execution_id != '';

INSERT INTO stored_detections SELECT * FROM stored_detections_v1 FINAL;

-- What counts of stored_claims. A call has one row, whose claims together never exceed its cost.
CREATE TABLE IF NOT EXISTS stored_waste
(
    project LowCardinality(String),
    day Date,
    execution_id String,
    event_id String,
    timestamp DateTime64(6, 'UTC') COMMENT 'Of the call.',
    claims Array(Tuple(detection_id String, rule String, updated_at DateTime64(6, 'UTC'), usd Decimal(38, 12))),
    version UInt64
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, day, execution_id, event_id)
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1;

ALTER TABLE stored_usage_v1
    ADD COLUMN IF NOT EXISTS model_key LowCardinality(String) MATERIALIZED arrayStringConcat(arraySort(
        word -> match(word, '^\\d+$'),
        arrayFilter(word -> word != '0', splitByRegexp('[-.]', replaceRegexpOne(
            replaceRegexpOne(lower(toString(model)), '^(?:.*/)?(?:ft:)?([^:@]*).*$', '\\1'),
            '-(20\\d\\d-?\\d\\d-?\\d\\d|\\d\\d-20\\d\\d|00\\d|latest)$', '')))), '-'),
    ADD COLUMN IF NOT EXISTS import_id LowCardinality(String) DEFAULT concat('earlier-', toString(layout)),
    ADD COLUMN IF NOT EXISTS day Date MATERIALIZED toDate(timestamp);

CREATE TABLE IF NOT EXISTS stored_usage AS stored_usage_v1
ENGINE = ReplacingMergeTree(fullness)
ORDER BY (project, day, layout, id, bucket_seconds, grouped_by)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- Every import's own rows. When one is undone, those of the others take the place of its rows in stored_usage.
CREATE TABLE IF NOT EXISTS stored_import_rows AS stored_usage_v1
ENGINE = ReplacingMergeTree(fullness)
ORDER BY (project, import_id, layout, id, bucket_seconds, grouped_by)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS stored_splits
(
    project LowCardinality(String),
    day Date,
    provider LowCardinality(String),
    splits Array(UInt64) COMMENT 'Hashes of the rows of counted_splits.',
    by_model Bool COMMENT 'False if none of them names a model.',
    counted_at DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(counted_at)
ORDER BY (project, day, provider)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS stored_imports
(
    project LowCardinality(String),
    import_id String COMMENT 'A hash of the rows, so that the same file again is the same import.',
    last_day Date COMMENT 'Retention goes by this.',
    imported_at DateTime64(6, 'UTC'),
    file String,
    layout String
)
ENGINE = ReplacingMergeTree(imported_at)
ORDER BY (project, import_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

INSERT INTO stored_usage SELECT * FROM stored_usage_v1 FINAL;

INSERT INTO stored_import_rows SELECT * FROM stored_usage_v1 FINAL;

-- The first release kept no list, so each layout's rows become one import.
INSERT INTO stored_imports
SELECT project, import_id, max(day), now64(6), '(all files from before the upgrade)', any(layout)
FROM stored_import_rows
GROUP BY project, import_id;

ALTER TABLE staged_usage ADD COLUMN IF NOT EXISTS file_rows SimpleAggregateFunction(sum, UInt64) DEFAULT 1
    COMMENT 'How many rows of the file this one stands for. Their sum shows whether a replica has them all.';

ALTER TABLE stored_claims MODIFY SETTING fsync_after_insert = 1, fsync_part_directory = 1;

ALTER TABLE stored_signal_states MODIFY SETTING fsync_after_insert = 1, fsync_part_directory = 1;
