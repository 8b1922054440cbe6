/* Gathers one run's figures from the views. */
#include "traces/overview.h"

#include <inttypes.h>

static const char run_sql[] =
    "SELECT r.*, b.lower_bound, b.limited_by, p.calibrated, p.inferences, p.options,"
    " m.technology, m.area_mm2,"
    " (SELECT sum(bank_wait_cycles) FROM region_counters WHERE run_id = ?1) AS bank_wait_cycles,"
    " 1000 / latency_ms AS runs_a_second,"
    " (SELECT sum(energy) FROM region_energy WHERE run_id = ?1) AS energy,"
    " (SELECT study_id FROM run_log WHERE id = ?1) AS study_id"
    " FROM runs r JOIN programs p ON p.id = r.program_id JOIN machines m ON m.id = r.machine_id"
    " LEFT JOIN (SELECT * FROM run_bounds WHERE run_id = ?1) b WHERE r.id = ?1";

static const char regions_sql[] =
    "SELECT region_index, c.region, r.kernel, r.nodes, r.operator, r.cycles AS total,"
    " sum(compute) / ?2 AS compute, sum(mac) / ?2 AS mac, sum(data_array) / ?2 AS data_array,"
    " sum(data_ocm) / ?2 AS data_ocm, sum(data_external) / ?2 AS data_external,"
    " u.useful_macs, u.utilisation_percent, b.lower_bound, b.limited_by,"
    " sum(bank_wait_cycles) / ?2 AS bank_wait_cycles, sum(energy_uj) AS energy_uj,"
    " sum(energy_uj) * ?2 * 1e6 / sum(total) * (SELECT clock_freq_ghz FROM machines"
    " WHERE id = c.machine_id) AS power_mw"
    " FROM region_counters c"
    " JOIN regions r USING (run_id, region_index)"
    " JOIN region_utilisation u USING (run_id, region_index)"
    " JOIN region_bounds b USING (run_id, region_index)"
    " WHERE run_id = ?1 GROUP BY region_index ORDER BY min(c.start_cycle), region_index";

/* Rounding the running sum, not each term, keeps the five adding up to the total. */
static void average_categories(json_t *run, int64_t cores) {
    int64_t sum = 0;
    for (GpnpuCategory category = 0; category < GPNPU_CATEGORY_COUNT; category++) {
        const char *name = gpnpu_category_name(category);
        int64_t before = sum / cores;
        sum += row_integer(run, name);
        json_object_set_new(run, name, json_integer(sum / cores - before));
    }
}

/* The latest run's earlier windows or steps count only where there is nothing else. */
static const char before_latest_sql[] =
    "SELECT r.id FROM run_log r, (SELECT * FROM run_log ORDER BY id DESC LIMIT 1) latest"
    " WHERE r.id < latest.id"
    " ORDER BY r.id >= latest.id - max(latest.window_index, coalesce(latest.step, 0)), r.id DESC"
    " LIMIT 1";

json_t *overview_of_run(GpnpuProfile *profile, int64_t id) {
    int64_t chosen = id;
    if (id == 0)
        chosen = database_integer(profile, "SELECT max(id) FROM run_log", "");
    else if (id == GPNPU_RUN_BEFORE_LATEST)
        chosen = database_integer(profile, before_latest_sql, "");
    json_t *run = database_row(profile, run_sql, "i", chosen);
    if (!run) {
        if (id == GPNPU_RUN_BEFORE_LATEST)
            database_fail(profile, "holds fewer than two runs");
        else if (id)
            database_fail(profile, "holds no run %" PRId64, id);
        else
            database_fail(profile, "holds no runs");
        return NULL;
    }
    int64_t cores = MAX(row_integer(run, "cores"), 1);
    average_categories(run, cores);
    json_object_set_new(run, "regions", database_rows(profile, regions_sql, "ii", chosen, cores));
    json_object_set_new(run, "saturations",
                        database_rows(profile,
                                      "SELECT tensor, region, saturated_values, noise"
                                      " FROM tensor_saturations WHERE run_id = ? ORDER BY position",
                                      "i", chosen));
    if (json_is_integer(json_object_get(run, "step")))
        json_object_set_new(run, "steps",
                            database_rows(profile,
                                          "SELECT * FROM stream_steps WHERE program_id = ? AND"
                                          " machine_id = ? ORDER BY warm",
                                          "ii", row_integer(run, "program_id"),
                                          row_integer(run, "machine_id")));
    return run;
}

json_t *overview_summary(const json_t *run) {
    json_t *summary = json_object();
    for (GpnpuCategory category = 0; category < GPNPU_CATEGORY_COUNT; category++) {
        const char *name = gpnpu_category_name(category);
        json_object_set_new(summary, name, json_integer(row_integer(run, name)));
    }
    json_object_set_new(summary, "total", json_integer(row_integer(run, "total_cycles")));
    json_object_set_new(summary, "ExtBytes",
                        json_pack("{sIsI}", "LOAD",
                                  (json_int_t)row_integer(run, "external_read_bytes"), "STORE",
                                  (json_int_t)row_integer(run, "external_write_bytes")));
    const json_t *steps = json_object_get(run, "steps");
    if (steps)
        json_object_set_new(summary, "warm", json_boolean(row_integer(run, "warm")));
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *kind = json_array_get(steps, i);
        json_object_set_new(summary, row_integer(kind, "warm") ? "warm_steps" : "cold_steps",
                            json_pack("{sI sI sf sI}", "count",
                                      (json_int_t)row_integer(kind, "steps"), "least",
                                      (json_int_t)row_integer(kind, "least_cycles"), "mean",
                                      row_number(kind, "mean_cycles"), "most",
                                      (json_int_t)row_integer(kind, "most_cycles")));
    }
    return summary;
}

char *gpnpu_profile_summary_json(GpnpuProfile *profile, int64_t run, GError **error) {
    database_begin(profile, GPNPU_PROFILE_READ);
    g_autoptr(json_t) overview = overview_of_run(profile, run);
    g_autoptr(json_t) summary = overview_summary(overview);
    g_autofree char *json = json_dumps(summary, JSON_INDENT(2));
    return database_end_with_text(profile, g_string_append_c(g_string_new(json), '\n'), error);
}
