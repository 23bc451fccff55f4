-- Claims and burns as shares of a call. A stored share has one factor for each of `stored_events.price_parts`, in the
-- order of the fields of `Share`. Its dollars are the dot product, from zero to the call's cost.
ALTER TABLE stored_claims
    ADD COLUMN IF NOT EXISTS shares Array(Array(Float64))
        COMMENT 'The claims on the call, in order. If empty, usd is a share of the cost as first stored.' CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS are_taken Array(Bool) COMMENT 'Which of them are of other detections.';

ALTER TABLE stored_pending_claims
    ADD COLUMN IF NOT EXISTS shares Array(Array(Float64)) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS are_taken Array(Bool);

ALTER TABLE stored_burns
    ADD COLUMN IF NOT EXISTS share Array(Float64)
        COMMENT 'If empty, both amounts are shares of the cost as first stored.' CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS saving_shares Array(Array(Float64)) COMMENT 'The least counts. Empty for no saving.' CODEC(ZSTD(1));

ALTER TABLE stored_events
    ADD COLUMN IF NOT EXISTS first_cost_usd Nullable(Decimal(38, 12))
        COMMENT 'What it cost before it was first repriced, or 0 if it had no price. NULL until then.',
    ADD COLUMN IF NOT EXISTS has_shares Bool COMMENT 'It was stored by a release whose claims are shares.',
    ADD COLUMN IF NOT EXISTS price_parts Array(Float64) ALIAS [
        toFloat64(ifNull(cost_usd, 0)),
        toFloat64(ifNull(input_cost_usd, 0)),
        toFloat64(ifNull(cost_usd - lighter_cost_usd, 0)),
        (cache_read_rate < input_rate) * toFloat64(input_rate - cache_read_rate),
        (cache_read_rate < input_rate) * toFloat64(cache_write_rate - input_rate),
        (cache_read_rate < input_rate) * toFloat64(cache_write_1h_rate - cache_write_rate)],
    ADD COLUMN IF NOT EXISTS rounding_usd Float64
        MATERIALIZED 1e-12 * (100 + 4 * ifNull(input_tokens, 0) * arrayExists(
            rate -> rate != round(rate, 11), [input_rate, cache_read_rate, cache_write_rate, cache_write_1h_rate]))
        COMMENT 'How far a share can be off, most of all where a rate has more places than its column.' CODEC(ZSTD(1));

ALTER TABLE stored_events
    MODIFY COLUMN is_waste_unknown Bool
        ALIAS (cost_usd IS NULL OR (priced_later AND NOT has_shares)) AND kind NOT IN ('checkpoint', 'long_running', 'end');

-- Which earlier call a call follows, so that threads can be put together from stored calls in order of time.
-- Hashes are compared within an execution only, and 0 is none. Calls that were stored before have zeros.
ALTER TABLE stored_events
    ADD COLUMN IF NOT EXISTS follows Enum8('no_prompt' = 0, 'messages' = 1, 'counts' = 2, 'stored_history' = 3, 'given' = 4)
        COMMENT 'What shows the earlier call. no_prompt: it failed, or has no one prompt that the cache could keep.',
    ADD COLUMN IF NOT EXISTS thread_hash UInt32 COMMENT 'Of the thread, where the source names one.',
    ADD COLUMN IF NOT EXISTS messages_hash UInt32 COMMENT 'Of all its messages.',
    ADD COLUMN IF NOT EXISTS grew_from_hash UInt32 COMMENT 'The messages_hash of the request whose reply it answers.',
    ADD COLUMN IF NOT EXISTS links Array(Tuple(UInt32, UInt64))
        COMMENT 'The hash and estimated input up to its first message, grew_from_hash, its last link but one, and its end.' CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS exchange Tuple(UInt32, UInt32) COMMENT 'Hashes of its last message and its reply.',
    ADD COLUMN IF NOT EXISTS answered Tuple(UInt32, UInt32) COMMENT 'The last exchange in its history.',
    ADD COLUMN IF NOT EXISTS setup_hash UInt32 COMMENT 'Of its tools, system prompt and options, as they were sent.',
    ADD COLUMN IF NOT EXISTS previous Tuple(Float64, String, UInt64, UInt64, UInt32)
        COMMENT 'The earlier call that a coding agent gives: the seconds since, its model, input, cached tokens and lifetime.',
    ADD COLUMN IF NOT EXISTS cache_lifetime_seconds UInt32 COMMENT 'That it set, or else that of its model.',
    ADD COLUMN IF NOT EXISTS sets_lifetime Bool COMMENT 'If not, it keeps that of its thread.',
    ADD COLUMN IF NOT EXISTS cache_longer_seconds UInt32 COMMENT 'The lifetime that dearer writes would buy.',
    ADD COLUMN IF NOT EXISTS cache_slack_tokens UInt16 COMMENT 'A healthy read may fall short by less than this.',
    ADD COLUMN IF NOT EXISTS may_have_expired Bool COMMENT 'Nothing in the call itself rules out a miss after a pause.';

-- The executions of each page of calls that a reprice stores, until their waste has been settled. See reprice.py.
CREATE TABLE IF NOT EXISTS stored_repriced_pages
(
    project LowCardinality(String),
    started_at DateTime64(6, 'UTC'),
    execution_ids Array(String) CODEC(ZSTD(1)),
    is_settled UInt8
)
ENGINE = ReplacingMergeTree(is_settled)
ORDER BY (project, started_at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
