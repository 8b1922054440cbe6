-- How busy is each DMA engine, and how near its best rate when it works?
SELECT region, engine, transfer_count, bytes, busy_cycles,
       round(100.0 * busy_cycles / total, 1) AS percent_of_region,
       round(100.0 * bytes / busy_cycles * m.cores / CASE engine WHEN 'read' THEN external_read_rate
           WHEN 'write' THEN external_write_rate ELSE array_dma_rate END, 1) AS percent_of_rate, core
FROM region_dma
JOIN runs ON runs.id = run_id
JOIN machines m ON m.id = machine_id
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs)) AND region = coalesce(:region, region)
  AND transfer_count > 0
ORDER BY busy_cycles DESC;
