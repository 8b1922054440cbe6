-- Is the work spread evenly over the cores?
SELECT core, sum(total - stall_barrier) AS working, sum(stall_barrier) AS at_barriers,
       sum(mac) AS mac, sum(stall_external_dma) AS waiting_for_external,
       sum(external_read_bytes + external_write_bytes) AS external_bytes
FROM region_counters
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs))
GROUP BY core;
