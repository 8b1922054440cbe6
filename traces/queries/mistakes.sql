-- Which trials of an evaluation got the wrong verdict, and did the float model get them right?
SELECT trial, key, attack, score, verdict, float_score, float_verdict
FROM trials
WHERE study_id = coalesce(:study, (SELECT max(id) FROM studies WHERE kind = 'evaluation'))
  AND verdict <> key
ORDER BY position;
