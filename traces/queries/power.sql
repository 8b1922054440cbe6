-- How many microjoules and milliwatts does each region take, and for what?
SELECT region, sum(energy_uj) AS energy_uj, sum(power_mw) AS power_mw,
       sum(arithmetic_uj) AS arithmetic_uj, sum(control_uj) AS control_uj,
       sum(register_uj) AS register_uj, sum(lrm_uj) AS lrm_uj, sum(ocm_uj) AS ocm_uj,
       sum(external_uj) AS external_uj, sum(leakage_uj) AS leakage_uj
FROM region_energy
WHERE run_id = coalesce(:run, (SELECT max(id) FROM runs))
GROUP BY region_index
ORDER BY 2 DESC;
