CREATE TABLE IF NOT EXISTS migrations
(
    number UInt16,
    name String,
    applied_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY number
