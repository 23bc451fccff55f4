-- Every change of a problem's state. An automatic one does not count where a person made another at the same moment.
CREATE OR REPLACE VIEW problem_changes AS
SELECT
    project, problem, number, state, fromUnixTimestamp64Micro(changed_us, 'UTC') AS changed_at, by_hand, note,
    fromUnixTimestamp64Micro(seen_until_us, 'UTC') AS seen_until,
    if(until_us = 0, NULL, fromUnixTimestamp64Micro(until_us, 'UTC')) AS until, regressions, actor
FROM
(
    SELECT *, max(by_hand) OVER (PARTITION BY project, problem, number) AS has_one_by_hand
    FROM stored_problem_changes FINAL
)
WHERE by_hand = has_one_by_hand;
