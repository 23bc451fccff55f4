-- What shared_prefix needs to find starts that are the same but for a varying stretch, and to place that stretch.
-- Calls that were stored before have none of it, and are grouped by their start_hash.
ALTER TABLE stored_events
    ADD COLUMN IF NOT EXISTS start_samples Array(UInt32)
        COMMENT 'The eight samples of the event, each hashed with the sorted tools.' CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS system_chain String
        COMMENT 'Two digits for each stretch of the system prompt, as in the event. Empty if its length is unknown.' CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS system_length UInt64 COMMENT 'In characters.' CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS system_tokens UInt64 COMMENT 'An estimate of its part of start_tokens.' CODEC(ZSTD(1));

-- The signal's stored findings have another form, so the sums are built again.
TRUNCATE TABLE stored_slices;

TRUNCATE TABLE summed_usage;

TRUNCATE TABLE summed_executions;

TRUNCATE TABLE summed_problems;

TRUNCATE TABLE summed_runs;

TRUNCATE TABLE summed_burns;

TRUNCATE TABLE summed_findings;

TRUNCATE TABLE summed_savings;
