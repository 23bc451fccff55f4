SELECT count() AS rows FROM {table:Identifier} WHERE project = {project:String}
