ALTER TABLE stored_problem_changes ADD COLUMN IF NOT EXISTS actor String COMMENT 'Who made a change by hand.';

ALTER TABLE stored_fixes ADD COLUMN IF NOT EXISTS actor String;

-- An outage's stored findings gain each service's failures, so the sums are built again.
TRUNCATE TABLE stored_slices;

TRUNCATE TABLE summed_usage;

TRUNCATE TABLE summed_executions;

TRUNCATE TABLE summed_problems;

TRUNCATE TABLE summed_runs;

TRUNCATE TABLE summed_burns;

TRUNCATE TABLE summed_findings;

TRUNCATE TABLE summed_savings;

TRUNCATE TABLE summed_replays;
