-- Which regions are furthest above their lower bound, and so have most to give?
SELECT region, cycles, lower_bound, limited_by, excess_cycles,
       round(1.0 * cycles / lower_bound, 2) AS times_bound
FROM region_bounds
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs)) AND cycles > 0
ORDER BY excess_cycles DESC;
