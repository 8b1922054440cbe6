/* Prints and saves what a run computed. */
#include "results.h"

#include "command.h"
#include "outputs.h"

#include <errno.h>
#include <inttypes.h>

enum { MOST_VALUES_SHOWN = 4, FLOAT_DIGITS = 9 };

int64_t results_largest(const GpnpuTensor *tensor) {
    int64_t largest = 0, elements = gpnpu_shape_elements(&tensor->shape);
    for (int64_t index = 1; index < elements; index++)
        if (tensor->data[index] > tensor->data[largest])
            largest = index;
    return largest;
}

static void append_values(GString *line, const GpnpuTensor *tensor) {
    int64_t elements = gpnpu_shape_elements(&tensor->shape);
    if (elements <= MOST_VALUES_SHOWN) {
        for (int64_t index = 0; index < elements; index++)
            g_string_append_printf(line, " %.6g", tensor->data[index]);
        return;
    }
    g_autofree char *shape = gpnpu_shape_text(&tensor->shape);
    int64_t largest = results_largest(tensor);
    g_string_append_printf(line, " [%s], largest %.6g at %" PRId64, shape, tensor->data[largest],
                           largest);
}

void results_print_text(const GpnpuProgram *program, const GpnpuResult *result) {
    g_autofree char *cycles = gpnpu_text_count(result->run->total_cycles);
    g_autoptr(GString) line = g_string_new("");
    g_string_printf(line, "%s: %s cycles", result->input, cycles);
    for (int index = 0; index < result->run->output_count; index++) {
        g_string_append_printf(line, "; %s", gpnpu_program_output(program, index)->name);
        append_values(line, result->run->outputs[index]);
    }
    g_autofree char *safe = gpnpu_text_escape(line->str);
    console_print("%s\n", safe);
}

json_t *results_json_string(const char *text) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

void results_print_line(json_t *value) {
    console_clear();
    json_dumpf(value, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(FLOAT_DIGITS));
    json_decref(value);
    putchar('\n');
}

static json_t *outputs_json(const GpnpuProgram *program, GpnpuTensor *const *outputs) {
    json_t *object = json_object();
    for (guint port = 0; port < program->outputs->len; port++) {
        json_t *values = json_array();
        int64_t elements = gpnpu_shape_elements(&outputs[port]->shape);
        for (int64_t index = 0; index < elements; index++) {
            json_t *finite = json_real(outputs[port]->data[index]);
            json_array_append_new(values, finite ? finite : json_null());
        }
        g_autofree char *name = g_utf8_make_valid(gpnpu_program_output(program, port)->name, -1);
        json_object_set_new(object, name, values);
    }
    return object;
}

void results_print_json(const GpnpuProgram *program, const GpnpuResult *result) {
    const GpnpuRun *run = result->run;
    json_t *line =
        json_pack("{so sI so}", "input", results_json_string(result->input), "cycles",
                  (json_int_t)run->total_cycles, "outputs", outputs_json(program, run->outputs));
    if (run->exit_status != 0)
        json_object_set_new(line, "exit_status", json_integer(run->exit_status));
    if (result->reference)
        json_object_set_new(line, "reference",
                            outputs_json(program, (GpnpuTensor *const *)result->reference->pdata));
    results_print_line(line);
}

/* "FOLDER/0007-STEM". The caller frees it. */
static char *run_folder(const char *folder, int64_t position, const char *input) {
    g_autofree char *stem = g_path_get_basename(input);
    char *dot = strrchr(stem, '.');
    if (dot)
        *dot = '\0';
    return g_strdup_printf("%s/%04" PRId64 "-%s", folder, position, stem);
}

/* Percent-encoding keeps a name such as "../x" inside the folder, and two names apart. */
static char *tensor_path(const char *folder, const char *name) {
    g_autofree char *escaped = g_uri_escape_string(name, NULL, FALSE);
    return g_strdup_printf("%s/%s.npy", folder, escaped);
}

/* A set, since an output may be dumped too. The names stay the program's. */
static GHashTable *saved_names(const GpnpuJob *job) {
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint index = 0; index < job->program->outputs->len; index++)
        g_hash_table_add(names, gpnpu_program_output(job->program, index)->name);
    const char *const *dumps = job->options.capture;
    for (guint index = 0; index < job->program->tensors->len; index++) {
        char *name = gpnpu_program_tensor(job->program, index)->name;
        if (job->options.capture_all || (dumps && g_strv_contains(dumps, name)))
            g_hash_table_add(names, name);
    }
    return names;
}

bool results_claim(const GpnpuJob *job, const GPtrArray *inputs, const char *folder,
                   GError **error) {
    g_autoptr(GHashTable) set = saved_names(job);
    g_autofree void **names = g_hash_table_get_keys_as_array(set, NULL);
    for (guint position = 0; position < inputs->len; position++) {
        const GpnpuInput *input = inputs->pdata[position];
        g_autofree char *own = run_folder(folder, position, input->name);
        if (!g_file_test(own, G_FILE_TEST_IS_DIR))
            continue; /* a folder that has yet to be made holds nothing to lose */
        for (void **name = names; *name; name++) {
            g_autofree char *path = tensor_path(own, *name);
            if (!outputs_claim(path, error))
                return false;
        }
    }
    return true;
}

static bool save_tensor(const char *folder, const char *name, const GpnpuTensor *tensor,
                        GError **error) {
    g_autofree char *path = tensor_path(folder, name);
    return gpnpu_npy_save(tensor, path, error);
}

bool results_save(const GpnpuProgram *program, const GpnpuResult *result, const char *folder,
                  GError **error) {
    g_autofree char *own = run_folder(folder, result->position, result->input);
    if (g_mkdir_with_parents(own, 0777) != 0)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", own, g_strerror(errno));
    const GpnpuRun *run = result->run;
    for (int index = 0; index < run->capture_count; index++)
        if (!save_tensor(own, run->captures[index].name, run->captures[index].tensor, error))
            return false;
    for (int index = 0; index < run->output_count; index++)
        if (!save_tensor(own, gpnpu_program_output(program, index)->name, run->outputs[index],
                         error))
            return false;
    return true;
}
