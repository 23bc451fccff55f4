DELETE FROM stored_usage WHERE project = {project:String} AND version = {version:UInt64} AND split IN {splits:Array(UInt64)}
