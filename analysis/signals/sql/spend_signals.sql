-- The five signals and the rows that they judge, each as JSON. One statement, so that the calls are read once.
SELECT 'row' AS name, formatRow('JSONEachRow', *) AS fields
FROM signal_rows(project = {project:String}, since = {since:Date}, until = {until:Date}, short_tokens = 500)
UNION ALL
SELECT 'low_cache_utilization', formatRow('JSONEachRow', *)
FROM low_cache_utilization(
    project = {project:String}, since = {since:Date}, until = {until:Date},
    caching_rows = {low_cache_utilization_caching_rows:Float64},
    hit_rate = {low_cache_utilization_hit_rate:Float64},
    target_hit_rate = {low_cache_utilization_target_hit_rate:Float64})
UNION ALL
SELECT 'high_output_ratio', formatRow('JSONEachRow', *)
FROM high_output_ratio(
    project = {project:String}, since = {since:Date}, until = {until:Date},
    ratio = {high_output_ratio_ratio:Float64})
UNION ALL
SELECT 'premium_concentration', formatRow('JSONEachRow', *)
FROM premium_concentration(
    project = {project:String}, since = {since:Date}, until = {until:Date},
    share = {premium_concentration_share:Float64})
UNION ALL
SELECT 'spend_spike', formatRow('JSONEachRow', *)
FROM spend_spike(
    project = {project:String}, since = {since:Date}, until = {until:Date},
    growth = {spend_spike_growth:Float64})
UNION ALL
SELECT 'short_interaction_cost', formatRow('JSONEachRow', *)
FROM short_interaction_cost(
    project = {project:String}, since = {since:Date}, until = {until:Date},
    input_tokens = {short_interaction_cost_input_tokens:UInt64},
    share = {short_interaction_cost_share:Float64})
