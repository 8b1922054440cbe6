-- Where did the cycles go?
SELECT region, total, percent, compute, mac, data_array, data_ocm, data_external, core
FROM region_cycles
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs))
ORDER BY total DESC;
