SELECT DISTINCT project, execution_id FROM stored_detections WHERE project = {project:String} AND wasted_usd > 0
