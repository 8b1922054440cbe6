-- Which tensors use least of their number format, or overflow it?
SELECT tensor, shape, type, scale, range_low, range_high, format_low, format_high, range_percent
FROM tensors
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs))
ORDER BY abs(range_percent - 100) DESC;
