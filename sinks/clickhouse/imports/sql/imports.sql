SELECT * FROM imports WHERE project = {project:String} ORDER BY imported_at DESC, import_id
