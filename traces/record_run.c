/* A run's own row, what saturated in it, and its outputs. A small output is kept as JSON, which SQL
 * can look into, and a middling one as raw values. Of a huge one, only the least, mean and greatest
 * values are kept. */
#include "traces/record.h"

#include <math.h>

enum { MOST_JSON_ELEMENTS = 1024, MOST_RAW_ELEMENTS = 1 << 18 };
enum { FLOAT32_COLUMN = 9, INT32_COLUMN = 10 };

/* Nine digits tell any two floats apart. */
static char *elements_as_json(const GpnpuTensor *tensor, int64_t count) {
    g_autoptr(json_t) array = json_array();
    for (int64_t i = 0; i < count; i++)
        json_array_append_new(array, tensor->integers ? json_integer(tensor->integers[i])
                                                      : row_real(tensor->data[i]));
    return json_dumps(array, JSON_COMPACT | JSON_REAL_PRECISION(9));
}

static void record_output(GpnpuProfile *profile, int64_t run_id, int64_t position, const char *name,
                          const GpnpuTensor *tensor) {
    int64_t count = gpnpu_shape_elements(&tensor->shape);
    double minimum = NAN;
    double maximum = NAN;
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = gpnpu_tensor_get(tensor, i);
        minimum = fmin(minimum, value);
        maximum = fmax(maximum, value);
        sum += value;
    }
    g_autofree char *shape = gpnpu_shape_text(&tensor->shape);
    g_autofree char *json = count <= MOST_JSON_ELEMENTS ? elements_as_json(tensor, count) : NULL;
    sqlite3_stmt *insert =
        database_prepare(profile, "INSERT INTO outputs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                         "iissdddsss", run_id, position, name, shape, minimum,
                         count ? sum / (double)count : NAN, maximum, json, NULL, NULL);
    if (insert && !json && count <= MOST_RAW_ELEMENTS) {
        int bytes = (int)count * (int)sizeof(float);
        sqlite3_bind_blob(insert, FLOAT32_COLUMN, tensor->data, bytes, SQLITE_STATIC);
        sqlite3_bind_blob(insert, INT32_COLUMN, tensor->integers, bytes, SQLITE_STATIC);
    }
    database_step(profile, insert);
}

static void record_results(GpnpuProfile *profile, int64_t id, const GpnpuRunRecord *record) {
    const GpnpuRun *run = record->run;
    for (int i = 0; i < run->output_count; i++)
        if (run->outputs[i])
            record_output(profile, id, i, gpnpu_program_output(record->program, (size_t)i)->name,
                          run->outputs[i]);
    for (int i = 0; i < run->saturation_count; i++) {
        const GpnpuSaturation *saturation = &run->saturations[i];
        database_execute(profile,
                         "INSERT INTO run_saturations VALUES (?, ?, ?, nullif(?, -1), ?, ?)",
                         "iisiid", id, (int64_t)i, saturation->tensor ? saturation->tensor : "",
                         (int64_t)saturation->region, saturation->count, saturation->noise);
    }
}

int64_t record_run(GpnpuProfile *profile, const GpnpuRunRecord *record, int64_t study,
                   int64_t position) {
    const GpnpuRun *run = record->run;
    bool has_results = !record->program->uncalibrated;
    int64_t timing_id = record_timing(profile, record);
    int64_t id = database_execute(
        profile,
        "INSERT INTO run_log (study_id, position, token, recorded_at, recorded_at_us, timing_id,"
        " input, exit_status, clipped_inputs, host_seconds, saturated, simulated_by, window_index,"
        " start_seconds, step) VALUES (nullif(?1, 0), iif(?1, ?2, NULL), iif(?1, NULL, random()),"
        " ?3 / 1000000, ?3, ?, ?, ?, ?, nullif(?, 0), ?, ?, ?, ?, nullif(?, -1))",
        "iiiisiidisidi", study, position, (int64_t)g_get_real_time(), timing_id, record->input,
        (int64_t)run->exit_status, run->clipped_inputs, record->host_seconds,
        (int64_t)(has_results && run->saturated), record->engine, record->window,
        record->start_seconds, record->program->warm_entry ? run->step : -1);
    if (has_results)
        record_results(profile, id, record);
    return id;
}

int64_t gpnpu_profile_add_run(GpnpuProfile *profile, const GpnpuRunRecord *record, GError **error) {
    database_begin(profile, GPNPU_PROFILE_APPEND);
    int64_t id = record_run(profile, record, 0, 0);
    return database_end(profile, error) ? id : 0;
}
