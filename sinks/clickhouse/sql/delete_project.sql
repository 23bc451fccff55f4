-- A mutation rewrites the files. A plain DELETE would only hide the rows.
ALTER TABLE {table:Identifier} DELETE WHERE project = {project:String} SETTINGS mutations_sync = 2
