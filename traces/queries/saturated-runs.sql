-- Which runs saturated enough to matter, and in which tensor most?
SELECT r.id AS run, r.input, r.start_seconds, s.tensor, s.region, s.saturated_values, s.noise
FROM run_log r
LEFT JOIN tensor_saturations s ON s.run_id = r.id AND s.position = 0
WHERE r.saturated AND r.study_id IS coalesce(:study, r.study_id)
ORDER BY r.id;
