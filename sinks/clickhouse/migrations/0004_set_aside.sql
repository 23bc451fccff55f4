-- A table's order cannot change in place. The next migration copies these, and the one after drops them.
-- They are set aside first, so that a sink of the first release fails and retries, and inserts nothing that is not copied.
RENAME TABLE IF EXISTS stored_events TO stored_events_v1;
RENAME TABLE IF EXISTS stored_detections TO stored_detections_v1;
RENAME TABLE IF EXISTS stored_usage TO stored_usage_v1;
