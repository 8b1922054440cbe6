/* A run's own row, and its outputs. A small output is kept as JSON, which SQL can look into, and a
 * middling one as raw floats. Of a huge one, only the least, mean and greatest values are kept. */
#include "traces/record.h"

#include <math.h>

enum { MOST_JSON_ELEMENTS = 1024, MOST_RAW_ELEMENTS = 1 << 18, RAW_COLUMN = 9 };

/* Nine digits tell any two floats apart. */
static char *elements_as_json(const float *elements, int64_t count) {
    g_autoptr(json_t) array = json_array();
    for (int64_t i = 0; i < count; i++)
        json_array_append_new(array, isfinite(elements[i]) ? json_real(elements[i]) : json_null());
    return json_dumps(array, JSON_COMPACT | JSON_REAL_PRECISION(9));
}

static void record_output(GpnpuProfile *profile, int64_t run_id, int64_t position, const char *name,
                          const GpnpuTensor *tensor) {
    int64_t count = gpnpu_shape_elements(&tensor->shape);
    double minimum = NAN;
    double maximum = NAN;
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        minimum = fmin(minimum, tensor->data[i]);
        maximum = fmax(maximum, tensor->data[i]);
        sum += tensor->data[i];
    }
    g_autofree char *shape = gpnpu_shape_text(&tensor->shape);
    g_autofree char *json =
        count <= MOST_JSON_ELEMENTS ? elements_as_json(tensor->data, count) : NULL;
    sqlite3_stmt *insert = database_prepare(
        profile, "INSERT INTO outputs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", "iissdddss", run_id,
        position, name, shape, minimum, count ? sum / (double)count : NAN, maximum, json, NULL);
    if (insert && !json && count <= MOST_RAW_ELEMENTS)
        sqlite3_bind_blob(insert, RAW_COLUMN, tensor->data, (int)count * (int)sizeof(float),
                          SQLITE_STATIC);
    database_step(profile, insert);
}

int64_t record_run(GpnpuProfile *profile, const GpnpuRunRecord *record, bool in_study) {
    const GpnpuRun *run = record->run;
    int64_t timing_id = record_timing(profile, record);
    int64_t id = database_execute(
        profile,
        "INSERT INTO run_log VALUES (NULL, ?, ?, ?, ?, ?, nullif(?, 0), iif(?, NULL, random()))",
        "isiiidi", timing_id, record->input, (int64_t)run->exit_status, run->clipped_inputs,
        (int64_t)(g_get_real_time() / G_USEC_PER_SEC), record->host_seconds, (int64_t)in_study);
    for (int i = 0; i < run->output_count; i++)
        if (run->outputs[i])
            record_output(profile, id, i, gpnpu_program_output(record->program, (size_t)i)->name,
                          run->outputs[i]);
    return id;
}

int64_t gpnpu_profile_add_run(GpnpuProfile *profile, const GpnpuRunRecord *record, GError **error) {
    database_begin(profile, GPNPU_PROFILE_APPEND);
    int64_t id = record_run(profile, record, false);
    return database_end(profile, error) ? id : 0;
}
