-- What the schedule has published, so that a restart does not publish it again.
CREATE TABLE IF NOT EXISTS stored_signal_states
(
    project LowCardinality(String),
    signal LowCardinality(String),
    version UInt64,
    timestamp DateTime('UTC') COMMENT 'The last evaluation.',
    episode UInt64 COMMENT 'How many times it has started to fire.',
    severity LowCardinality(String) COMMENT 'As last published. Empty while it does not fire.',
    opened_at DateTime('UTC')
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, signal);
