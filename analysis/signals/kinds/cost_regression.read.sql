SELECT * FROM cost_rises(
    project = {project:String}, since = {since:Date}, until = {until:Date}, service_tag = {service_tag:String},
    growth = {growth:Float64}, min_executions = {min_executions:UInt32}, scope = {scope:String})
