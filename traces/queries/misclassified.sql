-- Which inputs of a classification got the wrong class, and did the float model get them right?
SELECT input, label, class, predicted, rank, float_predicted, float_rank
FROM classified_inputs
WHERE study_id = coalesce(:study, (SELECT max(id) FROM studies WHERE kind = 'classification'))
  AND predicted <> class
ORDER BY position;
