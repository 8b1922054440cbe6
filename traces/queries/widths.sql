-- Why does each tensor have its width? The largest come first.
SELECT tensor, shape, type, width_reason
FROM tensors
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs))
ORDER BY bytes DESC, tensor;
