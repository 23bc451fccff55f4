-- Of one project, or of all if it is empty.
INSERT INTO stored_splits
SELECT
    project, day, provider,
    groupArray(sipHash64(project, provider, day, layout, grouped_by, bucket_seconds, base_model, workspace, api_key)),
    max(base_model != ''), now64(6)
FROM counted_splits
WHERE {project:String} = '' OR project = {project:String}
GROUP BY project, day, provider
SETTINGS max_block_size = 8192, max_threads = 2
