-- Which regions spend their issue slots on addresses, loops and DMA set-up?
SELECT region, instructions, scalar_count, control_count, dma_count,
       round(100.0 * (scalar_count + control_count + dma_count) / instructions, 1)
           AS overhead_percent, core
FROM instruction_mix
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs))
ORDER BY scalar_count + control_count + dma_count DESC;
