-- Savings come from a replay of the stored calls. The next migration has the sums built again.
ALTER TABLE stored_events
    ADD COLUMN IF NOT EXISTS knows_results Bool COMMENT 'Its source lists the tool results that are new in it.',
    ADD COLUMN IF NOT EXISTS result_chars Array(UInt64) COMMENT 'Their lengths.' CODEC(ZSTD(1));

ALTER TABLE stored_burns
    DROP COLUMN IF EXISTS saving_shares,
    ADD COLUMN IF NOT EXISTS has_fix Bool COMMENT 'A fix would prevent it. So it would wherever saving_usd is above 0.',
    COMMENT COLUMN saving_usd 'The burn, if a fix would prevent it.';

ALTER TABLE summed_usage DROP COLUMN IF EXISTS unmarked_premium_usd, DROP COLUMN IF EXISTS marked_premium_usd;

ALTER TABLE summed_savings
    DROP COLUMN IF EXISTS amounts, DROP COLUMN IF EXISTS times, DROP COLUMN IF EXISTS claimed, DROP COLUMN IF EXISTS rival,
    DROP COLUMN IF EXISTS needs_mark, DROP COLUMN IF EXISTS saving_usd, DROP COLUMN IF EXISTS premium_usd,
    ADD COLUMN IF NOT EXISTS calls UInt64,
    ADD COLUMN IF NOT EXISTS hours Array(Tuple(first_at Float64, last_at Float64, usd Float64)),
    COMMENT COLUMN usd 'Before what the fix costs on other calls.';

CREATE TABLE IF NOT EXISTS summed_replays
(
    version UInt64,
    project LowCardinality(String),
    day Date,
    label String COMMENT 'As in summed_usage.',
    tags Map(String, String),
    service LowCardinality(String),
    program LowCardinality(String) COMMENT 'The coding agent, or else the provider.',
    scenario LowCardinality(String) COMMENT 'From analysis/replay/scenarios.py.',
    hour UInt8 COMMENT '0 for the scenarios that have one row a day.',
    first_at Float64,
    last_at Float64,
    usd Float64 COMMENT 'What it saves, which can be negative.'
)
ENGINE = MergeTree
ORDER BY (version, project, day, label)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, old_parts_lifetime = 30, index_granularity = 512;

CREATE TABLE IF NOT EXISTS stored_fixes
(
    project LowCardinality(String),
    problem String,
    service String,
    changed_us Int64 COMMENT 'Microseconds since 1970, like the other times.',
    seen_until_us Int64 COMMENT 'Later waste is a relapse.',
    stopped_us Int64 COMMENT 'The last waste that was known. Later waste that arrives late is a relapse too.',
    fixed_us Int64 COMMENT '0 unless a person gave the time.',
    is_withdrawn Bool COMMENT 'It takes back the fix before it.',
    note String
)
ENGINE = MergeTree
ORDER BY (project, problem, service, changed_us)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
