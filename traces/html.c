/* The HTML report. The page (traces/page/) is fixed, and draws itself from one JSON document that
 * this file gathers and puts into it. Names from a model so never become markup: they are strings
 * of that document, and the script sets them only as text. */
#include "isa/support/embed.h"
#include "traces/overview.h"
#include "traces/scores.h"
#include "traces/study.h"

#include <math.h>
#include <string.h>

ISA_EMBED(page_markup, "traces/page/report.html");
ISA_EMBED(page_style, "traces/page/report.css");
ISA_EMBED(page_widgets, "traces/page/widgets.js");
ISA_EMBED(page_timeline, "traces/page/timeline.js");
ISA_EMBED(page_studies, "traces/page/studies.js");
ISA_EMBED(page_report, "traces/page/report.js");
ISA_EMBED(page_scores, "traces/page/scores.js");

/* Each takes the run's id. */
static const struct {
    const char *name, *sql;
} sections[] = {
    {"machine", "SELECT m.* FROM runs r JOIN machines m ON m.id = machine_id WHERE r.id = ?"},
    {"parameters",
     "SELECT key, value, as_typed FROM runs JOIN machine_parameters USING (machine_id)"
     " WHERE id = ?"},
    {"outputs", "SELECT output, shape, minimum, mean, maximum FROM outputs WHERE run_id = ?"},
    {"counters", "SELECT c.*, energy, peak_lrm_bytes, peak_ocm_bytes FROM region_counters c"
                 " JOIN region_energy USING (run_id, region_index, core)"
                 " JOIN region_memory USING (run_id, region_index) WHERE run_id = ?"},
    {"operators", "SELECT * FROM operator_cycles WHERE run_id = ? ORDER BY total DESC, operator"},
    {"plans", "SELECT region_index, operands, dataflow, tile, buffers, predicted_cycles, "
              "plan_cycles, runners_up, tile_ir FROM region_plans WHERE run_id = ?"},
    {"spans", "SELECT core, region_index, start_cycle, end_cycle FROM region_spans"
              " WHERE run_id = ? ORDER BY core, start_cycle"},
    {"instructions",
     "SELECT * FROM (SELECT region_index, address, instruction, sum(executions) AS executions,"
     " sum(total) AS total, sum(stall_result) AS stall_result, sum(stall_branch) AS stall_branch,"
     " sum(stall_scalar_load) AS stall_scalar_load, sum(stall_bus) AS stall_bus,"
     " sum(stall_array_dma) AS stall_array_dma, sum(stall_external_dma) AS stall_external_dma,"
     " sum(stall_fetch) AS stall_fetch, sum(stall_barrier) AS stall_barrier,"
     " row_number() OVER (PARTITION BY region_index ORDER BY sum(total) DESC, address) AS rank"
     " FROM instruction_cycles WHERE run_id = ? GROUP BY region_index, address) WHERE rank <= 12"},
    /* Transfers that start within the same 1/8192 of the run are drawn as one. */
    {"transfers",
     "SELECT core, engine, min(region_index) AS region_index, count(*) AS count,"
     " sum(bytes) AS bytes, min(start_cycle) AS start_cycle, max(end_cycle) AS end_cycle,"
     " sum(wait_cycles) AS wait_cycles FROM transfers WHERE run_id = ?1 GROUP BY core, engine,"
     " start_cycle / (SELECT total_cycles * cores / 8192 + 1 FROM runs WHERE id = ?1)"},
    {"parts", "SELECT tensor, axis, first_index, index_count, scale, format_low, format_high"
              " FROM tensor_parts WHERE run_id = ? LIMIT 1000"},
    {"tensors",
     "SELECT tensor, shape, type, scale, range_low, range_high, range_percent, width_reason"
     " FROM tensors WHERE run_id = ?"},
};

/* The names of the columns, and then each row as a bare array, which is a third of the size. */
static json_t *gather_section(GpnpuProfile *profile, const char *sql, int64_t run) {
    json_t *columns = json_array();
    json_t *rows = json_array();
    sqlite3_stmt *statement = database_prepare(profile, sql, "i", run);
    int column_count = sqlite3_column_count(statement);
    for (int i = 0; i < column_count; i++)
        json_array_append_new(columns, json_string(sqlite3_column_name(statement, i)));
    while (database_step(profile, statement)) {
        json_t *row = json_array();
        for (int i = 0; i < column_count; i++)
            json_array_append_new(row, database_value(statement, i));
        json_array_append_new(rows, row);
    }
    return json_pack("{so so}", "columns", columns, "rows", rows);
}

static json_t *gather(GpnpuProfile *profile, int64_t id) {
    json_t *run = overview_of_run(profile, id);
    json_t *tables = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        json_object_set_new(tables, sections[i].name,
                            gather_section(profile, sections[i].sql, row_integer(run, "id")));
    int64_t study = row_integer(run, "study_id");
    return json_pack("{so? so so?}", "run", run, "tables", tables, "study",
                     study ? study_figures(profile, study, STUDY_LISTED_ON_PAGE) : NULL);
}

static GString *make_page(const json_t *data, const char *main_script) {
    g_autofree char *json =
        json_dumps(data, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(10));
    /* Only a "<" could end the script element that holds the data. */
    g_auto(GStrv) pieces = g_strsplit(json, "<", -1);
    g_autofree char *safe_json = g_strjoinv("\\u003c", pieces);
    g_autofree char *script =
        g_strconcat(page_widgets, page_timeline, page_studies, main_script, NULL);

    GString *page = g_string_new(page_markup);
    g_string_replace(page, "/*STYLE*/", page_style, 1);
    g_string_replace(page, "/*SCRIPT*/", script, 1);
    g_string_replace(page, "/*DATA*/", safe_json, 1);
    return page;
}

bool gpnpu_profile_write_html(GpnpuProfile *profile, int64_t run, const char *path,
                              GError **error) {
    database_begin(profile, GPNPU_PROFILE_READ);
    g_autoptr(json_t) data = gather(profile, run);
    return database_end_with_file(profile, make_page(data, page_report), path, error);
}

bool gpnpu_scores_write_html(GpnpuScores *scores, const GpnpuRating *rating, const char *title,
                             const char *path, GError **error) {
    g_autofree char *valid_title = g_utf8_make_valid(title, -1);
    g_autoptr(json_t) data = scores_figures(scores, rating, NAN);
    json_object_set_new(data, "name", json_string(valid_title));
    g_autoptr(GString) page = make_page(data, page_scores);
    return gpnpu_file_save(path, page->str, page->len, error);
}
