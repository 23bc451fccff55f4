-- A staged file is read twice and dropped, so merging its parts pays only when they are very many.
ALTER TABLE staged_usage MODIFY SETTING min_parts_to_merge_at_once = 24;

-- A wide part has a file and buffers for each column, which would take most of the memory of a large import.
ALTER TABLE stored_usage MODIFY SETTING min_bytes_for_wide_part = 50000000;

-- These rows are rarely read again, so their parts too are merged only when they are many.
ALTER TABLE stored_import_rows MODIFY SETTING min_bytes_for_wide_part = 50000000, min_parts_to_merge_at_once = 32;
