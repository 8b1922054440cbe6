-- Which tensors saturated, in which regions, and how much noise did that give the outputs?
SELECT tensor, region, saturated_values, noise
FROM tensor_saturations
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs))
ORDER BY position;
