-- What the rules that name a cheaper way found in each call. A call that was read again keeps one row for a problem.
INSERT INTO summed_burns (version, project, day, execution_id, event_id, timestamp, rule, problem, detection_id, usd, saving_usd)
SELECT
    {version:UInt64}, project, day, execution_id, event_id, min(b.timestamp), rule, problem,
    argMax(b.detection_id, (b.saving_usd, b.detection_id)), max(b.usd), max(b.saving_usd)
FROM stored_burns AS b FINAL
WHERE (project, day) IN {slices:Array(Tuple(String, Date))}
GROUP BY project, day, execution_id, event_id, rule, problem
