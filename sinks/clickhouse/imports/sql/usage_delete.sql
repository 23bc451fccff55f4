DELETE FROM stored_usage WHERE project = {project:String} AND concat(day, ' ', version) IN {ids:Array(String)}
