-- Which regions come nearest to filling OCM and LRM?
SELECT region, peak_ocm_bytes, ocm_percent, peak_lrm_bytes, lrm_percent
FROM region_memory
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs))
ORDER BY peak_ocm_bytes DESC, peak_lrm_bytes DESC;
