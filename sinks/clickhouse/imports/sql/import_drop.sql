ALTER TABLE staged_usage DROP PARTITION {staging_id:String}
