ALTER TABLE staged_usage DROP PARTITION {import_id:String}
