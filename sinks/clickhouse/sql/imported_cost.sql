SELECT sum(ifNull(cost_usd, 0)) AS cost_usd FROM imported_usage WHERE project = {project:String}
SETTINGS max_block_size = 8192, max_threads = 2
