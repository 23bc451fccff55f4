SELECT version, imports, days, retired, undone FROM stored_manifests FINAL WHERE project = {project:String}
