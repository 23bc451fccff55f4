-- The sums that the refresh works out. docs/internals/sums.md explains them. Only the versions that stored_slices has
-- published count, so every statement reads a summed_ table through the view `slices`.

CREATE TABLE IF NOT EXISTS stored_slices
(
    project LowCardinality(String),
    terms UInt64 COMMENT 'A hash of the settings that it was built under.',
    day Date,
    version UInt64 COMMENT 'Nanoseconds since 1970.',
    is_published UInt8,
    marks UInt64 COMMENT 'A hash of the marks that it was built from. 0 if a write was under way.',
    read_at DateTime64(3, 'UTC') COMMENT 'When those were read.',
    by_sink Bool
)
ENGINE = ReplacingMergeTree(is_published)
ORDER BY (project, terms, day, version)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, old_parts_lifetime = 30;

CREATE TABLE IF NOT EXISTS summed_usage
(
    version UInt64,
    project LowCardinality(String),
    day Date,
    label String COMMENT 'Empty for all usage, KEY=VALUE for one tag, * for each set of tags, + for all that exports hold.',
    tags SimpleAggregateFunction(any, Map(String, String)) COMMENT 'Those that the label stands for.',
    tags_hash UInt64 DEFAULT cityHash64(tags),
    service LowCardinality(String),
    provider LowCardinality(String),
    model LowCardinality(String),
    source LowCardinality(String),
    model_key SimpleAggregateFunction(max, LowCardinality(String)),
    lighter_model SimpleAggregateFunction(max, LowCardinality(String)),
    first_at SimpleAggregateFunction(min, DateTime64(6, 'UTC')),
    last_at SimpleAggregateFunction(max, DateTime64(6, 'UTC')),
    rows SimpleAggregateFunction(sum, UInt64) COMMENT 'Live calls, or rows of exports.',
    unpriced_rows SimpleAggregateFunction(sum, UInt64),
    calls SimpleAggregateFunction(sum, Nullable(UInt64)) COMMENT 'NULL if an export does not count them.',
    unpriced_calls SimpleAggregateFunction(sum, Nullable(UInt64)),
    upper_bound_calls SimpleAggregateFunction(sum, UInt64),
    input_tokens SimpleAggregateFunction(sum, UInt64),
    cache_read_tokens SimpleAggregateFunction(sum, UInt64),
    cache_write_tokens SimpleAggregateFunction(sum, UInt64),
    output_tokens SimpleAggregateFunction(sum, UInt64),
    cache_unknown_tokens SimpleAggregateFunction(sum, UInt64),
    unpriced_tokens SimpleAggregateFunction(sum, UInt64),
    has_unpriced_input SimpleAggregateFunction(max, UInt8),
    input_without_rate SimpleAggregateFunction(sum, UInt64),
    output_without_rate SimpleAggregateFunction(sum, UInt64),
    unpriced_fees SimpleAggregateFunction(groupUniqArrayArray, Array(String)),
    cost_usd SimpleAggregateFunction(sum, Decimal(38, 12)),
    reported_cost_usd SimpleAggregateFunction(sum, Nullable(Decimal(38, 12))),
    billed_usd SimpleAggregateFunction(sum, Decimal(38, 12)),
    output_cost_usd SimpleAggregateFunction(sum, Decimal(38, 12)),
    full_cache_saving_usd SimpleAggregateFunction(sum, Float64),
    lighter_saving_usd SimpleAggregateFunction(sum, Float64),
    short_cost_usd SimpleAggregateFunction(sum, Decimal(38, 12)) COMMENT 'Of short requests to quality-tier models.',
    short_saving_usd SimpleAggregateFunction(sum, Float64),
    by_minute SimpleAggregateFunction(sumMap, Tuple(Array(UInt16), Array(UInt64), Array(UInt64), Array(Decimal(38, 12)), Array(Decimal(38, 12))))
        COMMENT 'The minutes of the day, with the rows, unpriced rows, cost and waste of each.',
    by_key SimpleAggregateFunction(sumMap, Tuple(Array(String), Array(UInt64), Array(Decimal(38, 12))))
        COMMENT 'The keys of all its tags, with the rows and the cost that have each.',

    -- The rest is of live calls alone.
    wasted_usd SimpleAggregateFunction(sum, Decimal(38, 12)),
    unknown_waste_calls SimpleAggregateFunction(sum, UInt64) COMMENT 'Unpriced calls of executions that were warned of.',
    warned_at SimpleAggregateFunction(max, Nullable(DateTime64(6, 'UTC'))),
    input_usd SimpleAggregateFunction(sum, Float64),
    start_usd SimpleAggregateFunction(sum, Float64) COMMENT 'The part of input_usd that is tools and system prompt.',
    by_tool SimpleAggregateFunction(sumMap, Tuple(Array(String), Array(Float64))) COMMENT 'The part that is each tool''s results.',
    unmarked_premium_usd SimpleAggregateFunction(sum, Decimal(38, 12)) COMMENT 'What the longer lifetime would add to writes.',
    marked_premium_usd SimpleAggregateFunction(sum, Decimal(38, 12)) COMMENT 'The same, on the models that need a cache mark.',
    coding_agents SimpleAggregateFunction(groupUniqArrayArray, Array(String)),
    first_priced_at SimpleAggregateFunction(min, Nullable(DateTime64(6, 'UTC'))),
    last_priced_at SimpleAggregateFunction(max, Nullable(DateTime64(6, 'UTC'))),
    has_requests SimpleAggregateFunction(max, UInt8),
    has_starts SimpleAggregateFunction(max, UInt8)
)
ENGINE = AggregatingMergeTree
PRIMARY KEY (version, project, day, label)
ORDER BY (version, project, day, label, tags_hash, service, provider, model, source)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, old_parts_lifetime = 30, index_granularity = 512;

-- One row for each execution, day and set of tags.
CREATE TABLE IF NOT EXISTS summed_executions
(
    version UInt64,
    project LowCardinality(String),
    day Date,
    execution_id String,
    execution_hash UInt64 DEFAULT cityHash64(project, execution_id),
    is_split Bool COMMENT 'Whether the execution has other rows. It is then in neither summed_problems nor summed_runs.',
    is_leading Bool COMMENT 'Whether it is among its slice''s first by cost, by waste or by time.',
    tags Map(LowCardinality(String), LowCardinality(String)),
    first_seen Nullable(DateTime64(6, 'UTC')) COMMENT 'NULL if it has only detections.',
    last_seen Nullable(DateTime64(6, 'UTC')),
    calls UInt64,
    unpriced_calls UInt64,
    unknown_waste_calls UInt64,
    cost_usd Decimal(38, 12),
    wasted_usd Decimal(38, 12),
    gravity UInt8 COMMENT 'Of its gravest detection: 0 for none, then info, warning and critical.',
    detections Array(Tuple(
        id String, gravity UInt8, revision UInt64, signature String, problem String, opened_at DateTime64(6, 'UTC'),
        updated_at DateTime64(6, 'UTC'), burn Decimal(38, 12), published_waste Decimal(38, 12), held Decimal(38, 12)))
        COMMENT 'Those that were last updated on this day. An entry of gravity 0 has only what one holds of these calls.',
    began DateTime64(6, 'UTC') COMMENT 'This and the rest are of the calls that cost anything.',
    counts Array(Float64) COMMENT 'Calls, input, cache reads, output, and input that has only an upper bound for a cost.',
    dearest_call Tuple(usd Decimal(38, 12), model String)
)
ENGINE = MergeTree
ORDER BY (version, project, day, is_split, is_leading, gravity)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, old_parts_lifetime = 30, index_granularity = 512;

-- The rows of execution_problems, added up.
CREATE TABLE IF NOT EXISTS summed_problems
(
    version UInt64,
    project LowCardinality(String),
    day Date,
    label String COMMENT 'Empty for all executions, or KEY=VALUE.',
    tags Map(String, String),
    problem String,
    executions UInt64,
    warned_executions UInt64,
    gravity UInt8,
    latest Tuple(Bool, DateTime64(6, 'UTC'), String),
    wasted_usd Decimal(38, 12),
    estimated_burn Decimal(38, 12),
    has_unpriced Bool,
    first_seen DateTime64(6, 'UTC'),
    last_seen DateTime64(6, 'UTC'),
    symptoms Tuple(Array(String), Array(UInt64), Array(UInt64), Array(UInt64), Array(UInt64), Array(Decimal(38, 12)), Array(Decimal(38, 12))),
    openings Tuple(Array(Int64), Array(UInt64), Array(UInt64))
)
ENGINE = MergeTree
ORDER BY (version, project, day, label)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, old_parts_lifetime = 30, index_granularity = 512;

-- What cost_regression compares: the executions of each service and release.
CREATE TABLE IF NOT EXISTS summed_runs
(
    version UInt64,
    project LowCardinality(String),
    day Date,
    service String,
    release String,
    first_at DateTime64(6, 'UTC'),
    last_at DateTime64(6, 'UTC'),
    cost Float64,
    sums Array(Float64) COMMENT 'Executions, the logarithms of their costs, the squares of those, and then their counts.',
    models Map(String, UInt64)
)
ENGINE = MergeTree
ORDER BY (version, project, day)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, old_parts_lifetime = 30;

-- What the rules that name a cheaper way found in each call, at today's prices.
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
ORDER BY (version, project, day, execution_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, old_parts_lifetime = 30, index_granularity = 1024;

-- What each signal across executions found on each day.
CREATE TABLE IF NOT EXISTS summed_findings
(
    version UInt64,
    project LowCardinality(String),
    day Date,
    signal LowCardinality(String),
    first_at DateTime64(6, 'UTC'),
    last_at DateTime64(6, 'UTC'),
    details String COMMENT 'Its own figures, as JSON.',

    -- The rest is for the signals that find savings in single calls.
    service String,
    usd Decimal(38, 12),
    unpriced_tokens UInt64,
    example String,
    by_tag Tuple(Array(String), Array(Decimal(38, 12)), Array(UInt64)) COMMENT 'Tags, with their dollars and unpriced tokens.',
    calls Array(Tuple(execution_id String, event_id String, usd Decimal(38, 12))),
    executions Array(UInt64),
    requests Array(UInt64),
    gaps Array(Float64)
)
ENGINE = MergeTree
ORDER BY (version, project, day, signal)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, old_parts_lifetime = 30, min_bytes_for_wide_part = 1000000;

-- What warnings claimed and fixes would save, and the cache misses. The arrays have an entry for each call.
-- The gain from a longer lifetime depends on the period that is asked about. So a call on which that gain competes with
-- other dollars has rows of its own, with `claimed` and `rival`.
CREATE TABLE IF NOT EXISTS summed_savings
(
    version UInt64,
    project LowCardinality(String),
    day Date,
    label String COMMENT 'As in summed_usage.',
    tags Map(String, String),
    kind Enum8('claim' = 1, 'offer' = 2, 'miss' = 3, 'miss with a fix' = 4),
    service LowCardinality(String),
    problem LowCardinality(String),
    rule LowCardinality(String),
    outranked_by Array(String) COMMENT 'The signals that offer more for the same calls.',
    example Tuple(usd Decimal(38, 12), timestamp DateTime64(6, 'UTC'), execution_id String, detection_id String, model String),
    by_tag Tuple(Array(String), Array(Decimal(38, 12))),
    usd Decimal(38, 12) COMMENT 'The sum of the amounts.',
    amounts Array(Decimal(38, 12)),
    times Array(DateTime64(6, 'UTC')),
    executions Array(UInt64),
    claimed Decimal(38, 12) COMMENT 'What warnings hold of the amount.',
    rival Decimal(38, 12) COMMENT 'For an expired cache the best other offer, and for those the offer of the expired cache.',
    needs_mark Bool COMMENT 'This and the rest are for misses.',
    saving_usd Decimal(38, 12),
    premium_usd Decimal(38, 12) COMMENT 'What the longer lifetime would add to the writes of these calls as they were.'
)
ENGINE = MergeTree
ORDER BY (version, project, day, label)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, old_parts_lifetime = 30, index_granularity = 512;

-- A detection is summed on the day of its last update, and needs no rows for the days before.
ALTER TABLE fill_detection_days MODIFY QUERY
SELECT
    project, toDate(updated_at) AS day, execution_id, id, precedence, rule, signature, severity, note, opened_at, updated_at,
    estimated_burn, wasted_usd, problem
FROM stored_detections
WHERE execution_id != '';

DROP VIEW IF EXISTS period_detections;

DROP VIEW IF EXISTS signal_rows;
