-- The budgets that on-call has heard of, and that have not ended.
SELECT * FROM stored_detections FINAL
WHERE execution_id = '' AND rule = 'budget' AND NOT JSONExtractBool(evidence, 'has_ended')
