-- Where does the relative energy of moving data go, and at which level of memory?
SELECT region, CAST(sum(energy) AS INTEGER) AS energy,
       round(100 * sum(energy) / sum(sum(energy)) OVER (), 1) AS percent,
       round(100 * sum(in_registers) / sum(energy)) AS registers_percent,
       round(100 * sum(in_lrm) / sum(energy)) AS lrm_percent,
       round(100 * sum(in_ocm) / sum(energy)) AS ocm_percent,
       round(100 * sum(in_external) / sum(energy)) AS external_percent
FROM region_energy
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs))
GROUP BY region_index
ORDER BY 2 DESC;
