-- What did the compiler choose for the longest regions, and what else did it weigh?
SELECT region, cycles, predicted_cycles, dataflow, tile, plan_cycles, runners_up
FROM region_plans
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs))
ORDER BY cycles DESC, region_index
LIMIT 20;
