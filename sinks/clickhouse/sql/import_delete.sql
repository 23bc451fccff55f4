DELETE FROM {table:Identifier} WHERE project = {project:String} AND import_id = {import_id:String}
