SELECT version, imports, days, retired FROM stored_manifests FINAL WHERE project = {project:String}
