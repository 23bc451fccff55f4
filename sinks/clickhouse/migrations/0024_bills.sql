-- Savings are summed by model too, exports keep their tags on days with live calls, and an outage has each service's
-- failures. So the sums are built again.
ALTER TABLE summed_savings ADD COLUMN IF NOT EXISTS model LowCardinality(String) COMMENT 'Only in the rows for each set of tags.' AFTER service;

TRUNCATE TABLE stored_slices;

TRUNCATE TABLE summed_usage;

TRUNCATE TABLE summed_executions;

TRUNCATE TABLE summed_problems;

TRUNCATE TABLE summed_runs;

TRUNCATE TABLE summed_burns;

TRUNCATE TABLE summed_findings;

TRUNCATE TABLE summed_replays;

TRUNCATE TABLE summed_savings;
