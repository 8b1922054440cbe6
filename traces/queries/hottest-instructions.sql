-- Which instructions take longest, in the whole run or in one :region? Needs a detailed run.
SELECT region, address, instruction, sum(executions) AS executions, sum(total) AS cycles,
       sum(stall_result + stall_branch) AS pipeline_stalls,
       sum(stall_scalar_load + stall_bus + stall_array_dma) AS ocm_stalls,
       sum(stall_external_dma + stall_fetch + stall_barrier) AS external_stalls
FROM instruction_cycles
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs)) AND region = coalesce(:region, region)
GROUP BY region_index, address
ORDER BY cycles DESC
LIMIT coalesce(:limit, 20);
