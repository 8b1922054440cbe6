-- Which transfers made the pipeline wait? Needs a detailed run.
SELECT region, engine, address, count(*) AS transfers, sum(bytes) AS bytes,
       sum(end_cycle - start_cycle) AS busy_cycles, sum(wait_cycles) AS wait_cycles
FROM transfers
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs)) AND region = coalesce(:region, region)
GROUP BY region_index, engine, address
HAVING sum(wait_cycles) > 0
ORDER BY 7 DESC
LIMIT coalesce(:limit, 20);
