-- Which trials or points failed, and why?
SELECT position, name, failure
FROM study_items
WHERE study_id = coalesce(:study, (SELECT max(id) FROM studies)) AND run_id IS NULL
ORDER BY position;
