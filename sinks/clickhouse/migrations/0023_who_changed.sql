-- Who changed a budget or an import.

-- With its number in the key, every change of a budget stays. The one with the highest version is in force.
ALTER TABLE stored_budgets
    ADD COLUMN IF NOT EXISTS actor String COMMENT 'Who made the change, if that is known.',
    ADD COLUMN IF NOT EXISTS number UInt32 COMMENT 'Counts the changes of a budget. 0 if a release before 0.3 made it.',
    MODIFY ORDER BY (project, id, number);

ALTER TABLE stored_manifests
    ADD COLUMN IF NOT EXISTS undone String COMMENT 'A JSON array of the undone imports, oldest first, or empty.' CODEC(ZSTD(1));
