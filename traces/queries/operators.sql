-- Which kinds of operator take the cycles, and how far are they above their lower bounds?
SELECT operator, regions, total AS cycles, percent, excess_cycles,
       compute, mac, data_array, data_ocm, data_external
FROM operator_cycles
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs))
ORDER BY total DESC, operator;
