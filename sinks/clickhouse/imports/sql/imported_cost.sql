SELECT sum(ifNull(e.cost_usd, 0)) AS cost_usd FROM export_spend AS e WHERE project = {project:String} AND day IN {days:Array(Date)}
SETTINGS max_block_size = 8192, max_threads = 2
