DELETE FROM stored_import_rows WHERE project = {project:String} AND import_id IN {ids:Array(String)}
