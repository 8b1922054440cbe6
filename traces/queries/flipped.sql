-- On which trials or inputs do the device and the float model decide otherwise?
SELECT name, truth, device, float
FROM (SELECT study_id, position, trial AS name, key AS truth, verdict AS device,
             float_verdict AS float
      FROM trials
      UNION ALL
      SELECT study_id, position, input, class, predicted, float_predicted FROM classified_inputs)
WHERE study_id = coalesce(:study, (SELECT max(id) FROM studies WHERE kind <> 'sweep'))
  AND device <> float
ORDER BY position;
