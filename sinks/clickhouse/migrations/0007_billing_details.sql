-- What a call's price depends on beyond its usage, so that `reprice` sees what the sink saw.
ALTER TABLE stored_events
    ADD COLUMN IF NOT EXISTS region LowCardinality(String) COMMENT 'Where inference was confined to. Empty for global.',
    ADD COLUMN IF NOT EXISTS fees Map(LowCardinality(String), UInt64) COMMENT 'What is billed apiece, such as file searches.',
    ADD COLUMN IF NOT EXISTS passes String COMMENT 'The parts of the usage that are priced on their own, as JSON. Empty for none.',
    ADD COLUMN IF NOT EXISTS unpriced_fees Array(LowCardinality(String)) COMMENT 'Fees and passes that cost_usd leaves out for want of a price.',
    ADD COLUMN IF NOT EXISTS priced_later Bool COMMENT 'It had no price when the rules judged it, so its waste is unknown.',
    ADD COLUMN IF NOT EXISTS other_models Array(Tuple(String, UInt64, UInt64, UInt64, UInt64, Decimal(38, 12)))
        COMMENT 'Passes that an export lists under another model: its key, input, cache reads and writes, output and cost.';
