-- The alerts that have ended before their period has.
SELECT DISTINCT id FROM stored_detections
WHERE project IN {projects:Array(String)} AND execution_id = '' AND rule = 'budget'
    AND JSONExtractBool(evidence, 'has_ended') AND JSONExtractFloat(evidence, 'ends_at') > {now:Float64}
