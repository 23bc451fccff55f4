SELECT DISTINCT project, day FROM stored_marks WHERE {project:String} = '' OR project = {project:String}
