-- It fails on a replica that lacks some of an import's rows.
SELECT throwIf(count() < {rows:UInt64}) FROM stored_import_rows FINAL WHERE project = {project:String} AND import_id = {rows_id:String}
