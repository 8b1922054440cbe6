-- What does each ONNX node cost, together with the nodes that it is fused with?
SELECT node, sum(region_total) / cores AS cycles,
       round(100.0 * sum(region_total) / cores / total_cycles, 2) AS percent,
       CAST(round(max(region_total / cycles)) AS INTEGER) - 1 AS fused_with,
       group_concat(DISTINCT region) AS regions
FROM node_cycles JOIN runs ON runs.id = run_id
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs))
GROUP BY node
ORDER BY 2 DESC, node;
