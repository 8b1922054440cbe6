-- What does each ONNX node cost, and which regions compute it?
SELECT node, CAST(round(sum(cycles) / cores) AS INTEGER) AS cycles,
       round(100.0 * sum(cycles) / cores / total_cycles, 2) AS percent,
       group_concat(DISTINCT region) AS regions
FROM node_cycles JOIN runs ON runs.id = run_id
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs))
GROUP BY node
ORDER BY 2 DESC;
