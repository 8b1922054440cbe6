-- How well does each region that multiplies use the MACs?
SELECT region, cycles, useful_macs, utilisation_percent, occupancy_percent
FROM region_utilisation
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs)) AND useful_macs > 0
ORDER BY cycles DESC;
