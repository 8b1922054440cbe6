-- Which is the smallest machine of a sweep that meets :latency_ms, and what limits it?
SELECT settings, latency_ms, peak_macs, memory_bytes,
       (SELECT limited_by FROM region_bounds b WHERE b.run_id = p.run_id AND limited_by IS NOT NULL
        GROUP BY limited_by ORDER BY sum(cycles) DESC LIMIT 1) AS limited_by, run_id
FROM sweep_points p
WHERE study_id = coalesce(:study, (SELECT max(id) FROM studies WHERE kind = 'sweep'))
  AND latency_ms <= :latency_ms
ORDER BY peak_macs, memory_bytes,
         (SELECT external_read_rate + external_write_rate FROM runs r
          JOIN machines m ON m.id = r.machine_id WHERE r.id = p.run_id), latency_ms
LIMIT coalesce(:limit, 1);
