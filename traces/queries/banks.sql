-- Where do conflicts for OCM's banks lengthen the transfers, and does the pipeline wait for those?
SELECT region, bank_wait_cycles, round(100.0 * bank_wait_cycles / total, 1) AS percent_of_region,
       load_busy, store_busy, data_ocm, core
FROM region_counters
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs)) AND bank_wait_cycles > 0
ORDER BY bank_wait_cycles DESC;
