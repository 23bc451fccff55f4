-- How often each project's facts of each day have changed. A slice of sums is outdated once its marks differ from those
-- that it was built from. See marks.py.
CREATE TABLE IF NOT EXISTS stored_marks
(
    project LowCardinality(String),
    day Date,
    slot UInt8 DEFAULT intDiv(toUnixTimestamp(now()), 2) % 12 COMMENT 'Keeps recent marks apart, to tell how long one has waited.',
    marks SimpleAggregateFunction(sum, UInt64) DEFAULT 1,
    open_writes SimpleAggregateFunction(sum, Int64),
    marked_at SimpleAggregateFunction(max, DateTime64(3, 'UTC')) DEFAULT now64(3)
)
ENGINE = AggregatingMergeTree
ORDER BY (project, day, slot)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- These mark what is inserted outside `marking`, as by a sink of an earlier release during a rolling upgrade.
CREATE MATERIALIZED VIEW IF NOT EXISTS mark_events TO stored_marks AS
SELECT DISTINCT project, toDate(timestamp) AS day FROM stored_events;

CREATE MATERIALIZED VIEW IF NOT EXISTS mark_detections TO stored_marks AS
SELECT DISTINCT project, toDate(updated_at) AS day FROM stored_detections WHERE execution_id != '';

CREATE MATERIALIZED VIEW IF NOT EXISTS mark_waste TO stored_marks AS
SELECT DISTINCT project, day FROM stored_waste;

-- What is stored already has waited long, and a page says so until it has been added up.
INSERT INTO stored_marks (project, day, slot, marked_at)
SELECT project, day, 255, now64(3) - 3600
FROM (SELECT DISTINCT project, day FROM stored_events UNION DISTINCT SELECT DISTINCT project, day FROM stored_detection_days);

ALTER TABLE stored_events
    ADD COLUMN IF NOT EXISTS is_waste_unknown Bool
        ALIAS (cost_usd IS NULL OR priced_later) AND kind NOT IN ('checkpoint', 'long_running', 'end');
