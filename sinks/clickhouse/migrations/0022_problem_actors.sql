ALTER TABLE stored_problem_changes ADD COLUMN IF NOT EXISTS actor String COMMENT 'Who made a change by hand.';

ALTER TABLE stored_fixes ADD COLUMN IF NOT EXISTS actor String;
