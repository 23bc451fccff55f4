-- A dropped table keeps its files for some minutes, so each is emptied first. By default a server refuses that past 50 GB.
TRUNCATE TABLE IF EXISTS stored_events_v1 SETTINGS max_table_size_to_drop = 0;
DROP TABLE IF EXISTS stored_events_v1 SETTINGS max_table_size_to_drop = 0;
TRUNCATE TABLE IF EXISTS stored_detections_v1 SETTINGS max_table_size_to_drop = 0;
DROP TABLE IF EXISTS stored_detections_v1 SETTINGS max_table_size_to_drop = 0;
TRUNCATE TABLE IF EXISTS stored_usage_v1 SETTINGS max_table_size_to_drop = 0;
DROP TABLE IF EXISTS stored_usage_v1 SETTINGS max_table_size_to_drop = 0;
