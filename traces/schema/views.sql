-- The views of a profile, in the SQL that any stock sqlite3 shell has. A view with a `core` column
-- has a row for each core; the others speak of the whole machine.

CREATE VIEW runs AS
SELECT r.id, r.input, t.total_cycles,
       t.compute, t.mac, t.data_array, t.data_ocm, t.data_external,
       t.total_cycles / (m.clock_freq_ghz * 1e6) AS latency_ms,
       t.instructions, t.useful_macs,
       round(100.0 * t.useful_macs / t.total_cycles / m.peak_macs, 2) AS utilisation_percent,
       t.external_read_bytes, t.external_write_bytes, r.exit_status, r.clipped_inputs,
       m.name AS machine, m.cores, p.name AS program, p.digest AS program_hash,
       t.machine_id, t.program_id, r.saturated, r.simulated_by, r.window_index, r.start_seconds,
       t.energy_uj, t.energy_uj * m.clock_freq_ghz * 1e6 / t.total_cycles AS power_mw,
       r.step, coalesce(r.step > 0, 0) AS warm
FROM run_log r
JOIN timings t ON t.id = r.timing_id
JOIN machines m ON m.id = t.machine_id
JOIN programs p ON p.id = t.program_id;

CREATE VIEW stream_steps AS
SELECT program, machine, warm, count(*) AS steps, min(total_cycles) AS least_cycles,
       avg(total_cycles) AS mean_cycles, max(total_cycles) AS most_cycles,
       avg(latency_ms) AS latency_ms, avg(energy_uj) AS energy_uj, max(id) AS run_id,
       machine_id, program_id
FROM runs
WHERE step IS NOT NULL
GROUP BY program_id, machine_id, warm;

CREATE VIEW output_values AS
SELECT o.run_id, o.output, e.key AS element, e.value
FROM outputs o, json_each(o.json) e;

CREATE VIEW tensor_saturations AS
SELECT s.run_id, s.tensor, g.region, s.saturated_values, s.noise,
       r.saturated, s.position, s.region_index
FROM run_saturations s
JOIN runs r ON r.id = s.run_id
LEFT JOIN program_regions g ON g.program_id = r.program_id AND g.region_index = s.region_index;

-- Every counter of every region, which the views below cut into readable pieces.
CREATE VIEW region_counters AS
SELECT r.id AS run_id, g.region, c.*,
       c.compute + c.mac + c.data_array + c.data_ocm + c.data_external AS total,
       t.total_cycles, t.machine_id, t.program_id
FROM run_log r
JOIN timings t ON t.id = r.timing_id
JOIN timing_regions c ON c.timing_id = t.id
JOIN program_regions g ON g.program_id = t.program_id AND g.region_index = c.region_index;

CREATE VIEW region_cycles AS
SELECT run_id, region, compute, mac, data_array, data_ocm, data_external, total,
       round(100.0 * total / total_cycles, 2) AS percent, instructions, core, region_index
FROM region_counters;

CREATE VIEW category_cycles AS
WITH categories(category) AS (
    VALUES ('compute'), ('mac'), ('data_array'), ('data_ocm'), ('data_external')
)
SELECT run_id, category, cycles, round(100.0 * cycles / core_cycles, 2) AS percent
FROM (SELECT id AS run_id, category, total_cycles * cores AS core_cycles,
             CASE category WHEN 'compute' THEN compute WHEN 'mac' THEN mac
                 WHEN 'data_array' THEN data_array WHEN 'data_ocm' THEN data_ocm
                 ELSE data_external END AS cycles
      FROM runs CROSS JOIN categories);

-- Fused nodes have no cycles of their own, so a region's are shared evenly among its nodes.
CREATE VIEW node_cycles AS
SELECT c.run_id, n.node, c.region,
       1.0 * c.total / max(1, (SELECT count(*) FROM program_nodes s
                               WHERE s.program_id = c.program_id
                                 AND s.region_index = c.region_index)) AS cycles,
       c.total AS region_total, c.core, c.region_index
FROM region_counters c
LEFT JOIN program_nodes n ON n.program_id = c.program_id AND n.region_index = c.region_index;

CREATE VIEW region_stalls AS
SELECT run_id, region, total,
       stall_result + stall_branch + stall_scalar_load + stall_bus + stall_array_dma
           + stall_external_dma + stall_fetch + stall_barrier AS stalled,
       stall_result, stall_branch, stall_scalar_load, stall_bus, stall_array_dma,
       stall_external_dma, stall_fetch, stall_barrier, core, region_index, bank_wait_cycles
FROM region_counters;

CREATE VIEW instruction_mix AS
SELECT run_id, region, instructions, scalar_count, control_count, dma_count, mac_count, alu_count,
       lrm_count, neighbour_count, core, region_index
FROM region_counters;

CREATE VIEW region_traffic AS
SELECT run_id, region, register_bytes, lrm_read_bytes, lrm_write_bytes, ocm_read_bytes,
       ocm_write_bytes, bus_bytes, external_read_bytes, external_write_bytes, fetch_bytes, core,
       region_index
FROM region_counters;

CREATE VIEW region_dma AS
WITH engines(engine) AS (VALUES ('load'), ('store'), ('read'), ('write'))
SELECT run_id, region, engine,
       CASE engine WHEN 'load' THEN load_transfers WHEN 'store' THEN store_transfers
           WHEN 'read' THEN read_transfers ELSE write_transfers END AS transfer_count,
       CASE engine WHEN 'load' THEN load_bytes WHEN 'store' THEN store_bytes
           WHEN 'read' THEN read_bytes ELSE write_bytes END AS bytes,
       CASE engine WHEN 'load' THEN load_busy WHEN 'store' THEN store_busy
           WHEN 'read' THEN read_busy ELSE write_busy END AS busy_cycles,
       total, core, region_index
FROM region_counters CROSS JOIN engines;

-- The machine's ratios are for 32 bits, hence the quarter.
CREATE VIEW region_energy AS
SELECT run_id, region, in_registers, in_lrm, in_ocm, in_external,
       in_registers + in_lrm + in_ocm + in_external AS energy, core, region_index,
       energy_uj, energy_uj * clock_freq_ghz * 1e6 / total AS power_mw,
       arithmetic_uj, control_uj, register_uj, lrm_uj, ocm_uj, external_uj, leakage_uj
FROM (SELECT region_counters.*, clock_freq_ghz,
             energy_register / 4 * register_bytes AS in_registers,
             energy_lrm / 4 * (lrm_read_bytes + lrm_write_bytes) AS in_lrm,
             energy_ocm / 4 * (ocm_read_bytes + ocm_write_bytes) AS in_ocm,
             energy_external / 4 * (external_read_bytes + external_write_bytes + fetch_bytes)
                 AS in_external
      FROM region_counters JOIN machines ON machines.id = machine_id);

-- The regions of a run, each once, with the cycles of the mean core.
CREATE VIEW regions AS
SELECT r.id AS run_id, g.region, g.kernel,
       (SELECT coalesce(sum(compute + mac + data_array + data_ocm + data_external), 0)
        FROM timing_regions c
        WHERE c.timing_id = t.id AND c.region_index = g.region_index) / m.cores AS cycles,
       g.predicted_cycles,
       (SELECT coalesce(max(start_cycle), 0) FROM timing_regions c
        WHERE c.timing_id = t.id AND c.region_index = g.region_index) AS start_cycle,
       (SELECT group_concat(node, ', ') FROM program_nodes n
        WHERE n.program_id = g.program_id AND n.region_index = g.region_index) AS nodes,
       g.region_index, t.machine_id, t.program_id,
       coalesce(g.operator, g.kernel, g.region) AS operator, coalesce(r.step > 0, 0) AS warm
FROM run_log r
JOIN timings t ON t.id = r.timing_id
JOIN machines m ON m.id = t.machine_id
JOIN program_regions g ON g.program_id = t.program_id;

CREATE VIEW region_plans AS
SELECT r.run_id, r.region, g.dataflow, g.tile, r.operator, g.operands, g.buffers, r.cycles,
       r.predicted_cycles, g.plan_cycles, g.runners_up, g.tile_ir, r.region_index
FROM regions r
JOIN program_regions g USING (program_id, region_index);

CREATE VIEW region_utilisation AS
SELECT r.run_id, r.region, r.cycles, g.useful_macs,
       round(100.0 * g.useful_macs / r.cycles / m.peak_macs, 2) AS utilisation_percent,
       round(100.0 * g.int8_products / r.cycles / m.peak_macs, 2) AS occupancy_percent,
       r.region_index
FROM regions r
JOIN program_regions g USING (program_id, region_index)
JOIN machines m ON m.id = r.machine_id;

-- The two engines of a level work at once, so the busier one sets its bound. External reads can be
-- started early, so a region is charged only for what the link could not have brought by its start,
-- and for no more than its own cycles, since the link also works on through later regions.
CREATE VIEW region_bounds AS
SELECT run_id, region, cycles, lower_bound,
       CASE lower_bound WHEN 0 THEN NULL WHEN mac_bound THEN 'mac' WHEN alu_bound THEN 'alu'
           WHEN ocm_bound THEN 'ocm' ELSE 'external' END AS limited_by,
       cycles - lower_bound AS excess_cycles, mac_bound, alu_bound, ocm_bound, external_bound,
       region_index
FROM (SELECT *, max(mac_bound, alu_bound, ocm_bound, external_bound) AS lower_bound
      FROM (SELECT r.run_id, r.region, r.cycles, r.region_index,
                   g.int8_products / m.peak_macs AS mac_bound,
                   g.alu_operations / m.pes AS alu_bound,
                   CAST(max(g.least_load_bytes, g.least_store_bytes) / m.array_dma_rate AS INTEGER)
                       AS ocm_bound,
                   min(r.cycles,
                   CAST(max(min(iif(r.warm, g.least_warm_read_bytes, g.least_read_bytes)
                                    / m.external_read_rate,
                                iif(r.warm, g.warm_read_bytes_so_far, g.read_bytes_so_far)
                                    / m.external_read_rate - r.start_cycle),
                            g.least_write_bytes / m.external_write_rate) AS INTEGER))
                       AS external_bound
            FROM regions r
            JOIN program_regions g USING (program_id, region_index)
            JOIN machines m ON m.id = r.machine_id));

CREATE VIEW run_bounds AS
SELECT run_id, total_cycles, lower_bound,
       CASE lower_bound WHEN 0 THEN NULL WHEN mac_bound THEN 'mac' WHEN alu_bound THEN 'alu'
           WHEN ocm_bound THEN 'ocm' ELSE 'external' END AS limited_by,
       mac_bound, alu_bound, ocm_bound, external_bound
FROM (SELECT *, max(mac_bound, alu_bound, ocm_bound, external_bound) AS lower_bound
      FROM (SELECT r.id AS run_id, r.total_cycles,
                   sum(g.int8_products) / m.peak_macs AS mac_bound,
                   sum(g.alu_operations) / m.pes AS alu_bound,
                   CAST(max(sum(g.least_load_bytes), sum(g.least_store_bytes)) / m.array_dma_rate
                        AS INTEGER) AS ocm_bound,
                   CAST(max(sum(iif(r.warm, g.least_warm_read_bytes, g.least_read_bytes))
                                / m.external_read_rate,
                            sum(g.least_write_bytes) / m.external_write_rate) AS INTEGER)
                       AS external_bound
            FROM runs r
            JOIN program_regions g USING (program_id)
            JOIN machines m ON m.id = r.machine_id
            GROUP BY r.id));

CREATE VIEW region_memory AS
SELECT r.id AS run_id, g.region,
       g.peak_lrm_bytes, round(100.0 * g.peak_lrm_bytes / m.lrm_size, 2) AS lrm_percent,
       g.peak_ocm_bytes, round(100.0 * g.peak_ocm_bytes / m.ocm_size, 2) AS ocm_percent,
       g.region_index
FROM runs r
JOIN program_regions g USING (program_id)
JOIN machines m ON m.id = r.machine_id;

CREATE VIEW tensors AS
SELECT r.id AS run_id, t.tensor, t.role, g.region, t.shape, t.type, t.bytes, t.scale, t.zero_point,
       t.format_low, t.format_high, t.range_low, t.range_high,
       round(100.0 * (t.range_high - t.range_low) / (t.format_high - t.format_low), 2)
           AS range_percent, t.width_reason
FROM runs r
JOIN program_tensors t USING (program_id)
LEFT JOIN program_regions g ON g.program_id = t.program_id AND g.region_index = t.region_index;

CREATE VIEW tensor_parts AS
SELECT r.id AS run_id, t.tensor, t.role, p.axis, p.first_index, p.index_count,
       t.scale * p.gain AS scale, t.zero_point, p.format_low, p.format_high
FROM runs r
JOIN program_tensors t USING (program_id)
JOIN program_parts p USING (program_id, position);

CREATE VIEW region_spans AS
SELECT r.id AS run_id, g.region, s.start_cycle, s.end_cycle, s.core, s.region_index
FROM run_log r
JOIN timings t ON t.id = r.timing_id
JOIN timing_spans s ON s.timing_id = t.id
JOIN program_regions g ON g.program_id = t.program_id AND g.region_index = s.region_index;

CREATE VIEW instruction_cycles AS
SELECT r.id AS run_id, g.region, printf('0x%08x', i.address) AS address, i.instruction,
       i.executions, i.compute + i.mac + i.data_array + i.data_ocm + i.data_external AS total,
       i.compute, i.mac, i.data_array, i.data_ocm, i.data_external,
       stall_result, stall_branch, stall_scalar_load, stall_bus, stall_array_dma,
       stall_external_dma, stall_fetch, stall_barrier, i.core, i.region_index
FROM run_log r
JOIN timings t ON t.id = r.timing_id
JOIN timing_instructions i ON i.timing_id = t.id
JOIN program_regions g ON g.program_id = t.program_id AND g.region_index = i.region_index;

CREATE VIEW transfers AS
SELECT r.id AS run_id, g.region, d.engine, d.bytes, d.issue_cycle, d.start_cycle, d.end_cycle,
       d.wait_cycles, d.is_fill, printf('0x%08x', d.address) AS address, d.core, d.region_index
FROM run_log r
JOIN timings t ON t.id = r.timing_id
JOIN timing_transfers d ON d.timing_id = t.id
JOIN program_regions g ON g.program_id = t.program_id AND g.region_index = d.region_index;

CREATE VIEW trials AS
SELECT i.study_id, i.position, i.name AS trial, i.key, i.attack, i.score, i.float_score,
       CASE WHEN i.score >= s.threshold THEN 'bonafide'
           WHEN i.score < s.threshold THEN 'spoof' END AS verdict,
       CASE WHEN i.float_score >= s.threshold THEN 'bonafide'
           WHEN i.float_score < s.threshold THEN 'spoof' END AS float_verdict,
       i.failure, i.run_id, i.codec, i.subset,
       coalesce(i.subset = s.subset, 1) AS rated,
       (SELECT max(saturated) FROM run_log r
        WHERE r.study_id = s.id AND r.position = i.position) AS saturated
FROM studies s
JOIN study_items i ON i.study_id = s.id
WHERE s.kind = 'evaluation';

CREATE VIEW classified_inputs AS
SELECT i.study_id, i.position, i.name AS input, i.key AS label, i.class, i.predicted, i.rank,
       i.float_predicted, i.float_rank, i.failure, i.run_id,
       (SELECT max(saturated) FROM run_log r
        WHERE r.study_id = s.id AND r.position = i.position) AS saturated
FROM studies s
JOIN study_items i ON i.study_id = s.id
WHERE s.kind = 'classification';

CREATE VIEW sweep_points AS
SELECT i.study_id, i.position, i.name AS settings, r.total_cycles, r.latency_ms, m.peak_macs,
       m.memory_bytes,
       (SELECT sum(energy) FROM region_energy e WHERE e.run_id = i.run_id) AS energy,
       r.utilisation_percent, i.failure, i.run_id, m.area_mm2, r.energy_uj, r.power_mw
FROM studies s
JOIN study_items i ON i.study_id = s.id
LEFT JOIN runs r ON r.id = i.run_id
LEFT JOIN machines m ON m.id = r.machine_id
WHERE s.kind = 'sweep';

-- In order of cost, a point is on the front if it is faster than all before it.
CREATE VIEW sweep_fronts AS
WITH costs(against) AS (
    VALUES ('peak_macs'), ('memory_bytes'), ('energy'), ('area_mm2'), ('energy_uj')
)
SELECT study_id, against, cost, latency_ms, settings, position
FROM (SELECT *, min(latency_ms) OVER (PARTITION BY study_id, against
                                      ORDER BY cost, latency_ms, peak_macs, memory_bytes, position
                                      ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS best
      FROM (SELECT study_id, position, settings, latency_ms, peak_macs, memory_bytes, against,
                   CASE against WHEN 'peak_macs' THEN peak_macs
                       WHEN 'memory_bytes' THEN memory_bytes WHEN 'energy' THEN energy
                       WHEN 'area_mm2' THEN area_mm2 ELSE energy_uj END AS cost
            FROM sweep_points CROSS JOIN costs
            WHERE cost IS NOT NULL))
WHERE best IS NULL OR latency_ms < best;

-- Points that differ only in one parameter make a line; the slowest over the fastest is its ratio.
CREATE VIEW sweep_effects AS
SELECT study_id, key, round(avg(ratio), 3) AS mean_ratio, round(max(ratio), 3) AS largest_ratio,
       count(*) AS comparisons
FROM (SELECT study_id, key, max(latency_ms) / min(latency_ms) AS ratio
      FROM (SELECT p.study_id, p.key, r.latency_ms,
                   (SELECT group_concat(quote(o.value)) FROM sweep_parameters o
                    WHERE o.study_id = p.study_id AND o.position = p.position AND o.key <> p.key)
                       AS others
            FROM sweep_parameters p
            JOIN study_items i USING (study_id, position)
            JOIN runs r ON r.id = i.run_id)
      GROUP BY study_id, key, others
      HAVING count(*) > 1)
GROUP BY study_id, key;

-- Cycles are those of the mean core, as in `regions`.
CREATE VIEW operator_cycles AS
SELECT r.id AS run_id, coalesce(g.operator, g.kernel, g.region) AS operator,
       sum(c.total) / r.cores AS total,
       round(100.0 * sum(c.total) / r.cores / r.total_cycles, 2) AS percent,
       count(DISTINCT g.region_index) AS regions,
       sum(c.compute) / r.cores AS compute, sum(c.mac) / r.cores AS mac,
       sum(c.data_array) / r.cores AS data_array, sum(c.data_ocm) / r.cores AS data_ocm,
       sum(c.data_external) / r.cores AS data_external,
       sum(b.excess_cycles) / r.cores AS excess_cycles, sum(c.energy_uj) AS energy_uj
FROM runs r
JOIN region_counters c ON c.run_id = r.id
JOIN program_regions g ON g.program_id = r.program_id AND g.region_index = c.region_index
JOIN region_bounds b ON b.run_id = r.id AND b.region_index = c.region_index
GROUP BY r.id, 2;
