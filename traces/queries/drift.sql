-- On which trials is the simulated score furthest from the float one?
SELECT trial, key, score, float_score, abs(score - float_score) AS error
FROM trials
WHERE study_id = coalesce(:study, (SELECT max(id) FROM studies WHERE kind = 'evaluation'))
  AND error IS NOT NULL
ORDER BY error DESC
LIMIT coalesce(:limit, 20);
