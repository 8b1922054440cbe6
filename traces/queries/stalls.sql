-- Where does the pipeline stand still, and what for?
SELECT region, stalled, round(100.0 * stalled / total, 1) AS percent_of_region,
       stall_result AS result, stall_branch AS branch, stall_scalar_load AS scalar_load,
       stall_bus AS bus, stall_array_dma AS array_dma, stall_external_dma AS external_dma,
       stall_fetch AS fetch, stall_barrier AS barrier, core, bank_wait_cycles
FROM region_stalls
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs)) AND stalled > 0
ORDER BY stalled DESC;
