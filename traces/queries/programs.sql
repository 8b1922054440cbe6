-- What is in this profile: which programs ran on which machines, and how fast?
SELECT program, substr(program_hash, 1, 12) AS hash, machine, count(*) AS runs,
       min(total_cycles) AS least_cycles, max(total_cycles) AS most_cycles, max(id) AS latest_run,
       warm
FROM runs
GROUP BY program_id, machine_id, warm
ORDER BY latest_run;
