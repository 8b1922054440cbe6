/* A sweep's report. The Pareto fronts and the weight of each parameter are views
 * (schema/views.sql), so that they can be queried too; this file only lays them out. */
#include "traces/study.h"
#include "traces/terminal.h"

#include <math.h>

void sweep_add_figures(GpnpuProfile *profile, json_t *study, int64_t most_listed G_GNUC_UNUSED) {
    int64_t id = row_integer(study, "id");
    json_object_set_new(study, "points",
                        database_rows(profile,
                                      "SELECT * FROM sweep_points WHERE study_id = ?"
                                      " AND run_id IS NOT NULL ORDER BY position",
                                      "i", id));
    json_object_set_new(study, "fronts",
                        database_rows(profile,
                                      "SELECT * FROM sweep_fronts WHERE study_id = ? ORDER BY cost",
                                      "i", id));
    json_object_set_new(study, "effects",
                        database_rows(profile,
                                      "SELECT * FROM sweep_effects WHERE study_id = ?"
                                      " ORDER BY mean_ratio DESC, key",
                                      "i", id));
}

typedef struct {
    const char *against, *heading;
    bool is_count;
} Front;

static const Front all_fronts[] = {
    {"area_mm2", "area", false},         {"energy_uj", "energy", false},
    {"peak_macs", "MACs a cycle", true}, {"memory_bytes", "memory (LRM and OCM)", true},
    {"energy", "relative energy", true},
};

static void append_front(GString *text, const json_t *fronts, const Front *front) {
    g_autoptr(GpnpuTable) table = gpnpu_table_new(front->against, "latency_ms", "settings", NULL);
    bool has_points = false;
    for (size_t i = 0; i < json_array_size(fronts); i++) {
        const json_t *point = json_array_get(fronts, i);
        if (!g_str_equal(row_text(point, "against"), front->against))
            continue;
        has_points = true;
        if (front->is_count)
            gpnpu_table_add_count(table, llround(row_number(point, "cost")));
        else
            gpnpu_table_add(table, "%.3f", row_number(point, "cost"));
        gpnpu_table_add(table, "%.6f", row_number(point, "latency_ms"));
        gpnpu_table_add(table, "%s", row_text(point, "settings"));
    }
    if (!has_points)
        return;
    g_string_append_printf(text, "\nPareto front of latency against %s", front->heading);
    terminal_table(text, table);
}

static void append_effects(GString *text, const json_t *effects) {
    g_string_append(text,
                    "\nHow much each parameter matters: slowest over fastest, all else equal");
    g_autoptr(GpnpuTable) table = gpnpu_table_new("parameter", "mean", "largest", NULL);
    for (size_t i = 0; i < json_array_size(effects); i++) {
        const json_t *effect = json_array_get(effects, i);
        gpnpu_table_add(table, "%s", row_text(effect, "key"));
        gpnpu_table_add(table, "%.3f", row_number(effect, "mean_ratio"));
        gpnpu_table_add(table, "%.3f", row_number(effect, "largest_ratio"));
    }
    terminal_table(text, table);
}

void sweep_append_report(GString *text, const json_t *study) {
    const json_t *fronts = json_object_get(study, "fronts");
    const json_t *effects = json_object_get(study, "effects");
    for (size_t i = 0; i < G_N_ELEMENTS(all_fronts); i++)
        append_front(text, fronts, &all_fronts[i]);
    if (json_array_size(effects))
        append_effects(text, effects);
}
