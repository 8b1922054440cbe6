/* Prints what a run computed. */
#include "results.h"

#include "command.h"

#include <errno.h>
#include <inttypes.h>

enum { MOST_VALUES_SHOWN = 4, JSON_STYLE = JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9) };

/* The line of a long clip, which is printed once its last window has run. The windows wait in a
 * temporary file, so that memory does not grow with the clip. */
static struct {
    json_t *line;
    FILE *windows;
    int64_t position, next_window;
} pending;

int64_t results_largest(const GpnpuTensor *tensor) {
    int64_t largest = 0, elements = gpnpu_shape_elements(&tensor->shape);
    for (int64_t index = 1; index < elements; index++)
        if (gpnpu_tensor_get(tensor, index) > gpnpu_tensor_get(tensor, largest))
            largest = index;
    return largest;
}

void results_append_value(GString *text, const GpnpuTensor *tensor, int64_t index) {
    g_string_append_printf(text, tensor->integers ? "%.0f" : "%.6g",
                           gpnpu_tensor_get(tensor, index));
}

static void append_values(GString *line, const GpnpuTensor *tensor) {
    int64_t elements = gpnpu_shape_elements(&tensor->shape);
    if (elements == 0)
        g_string_append(line, " is empty");
    if (elements <= MOST_VALUES_SHOWN) {
        for (int64_t index = 0; index < elements; index++)
            results_append_value(g_string_append_c(line, ' '), tensor, index);
        return;
    }
    g_autofree char *shape = gpnpu_shape_text(&tensor->shape);
    int64_t largest = results_largest(tensor);
    g_string_append_printf(line, " [%s], largest ", shape);
    results_append_value(line, tensor, largest);
    g_string_append_printf(line, " at %" PRId64, largest);
}

static bool is_one_of_several(const GpnpuWindow *window) {
    return window->index > 0 || !window->is_last;
}

char *results_name(const GpnpuResult *result) {
    if (is_one_of_several(&result->window))
        return g_strdup_printf("%s at %.2f s", result->input, result->window.start_seconds);
    return g_strdup(result->input);
}

void results_print_text(const GpnpuProgram *program, const GpnpuResult *result) {
    g_autofree char *cycles = gpnpu_text_count(result->run->total_cycles);
    g_autofree char *name = results_name(result);
    g_autoptr(GString) line = g_string_new("");
    g_string_printf(line, "%s: %s %scycles%s", name, cycles, result->run->step ? "warm " : "",
                    result->run->saturated ? "; SATURATED" : "");
    for (int index = 0; index < result->run->output_count; index++) {
        if (!result->run->outputs[index])
            continue;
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
    json_dumpf(value, stdout, JSON_STYLE);
    json_decref(value);
    putchar('\n');
}

static json_t *outputs_json(const GpnpuProgram *program, GpnpuTensor *const *outputs, int count) {
    json_t *object = json_object();
    for (int port = 0; port < count; port++) {
        if (!outputs[port])
            continue;
        json_t *values = json_array();
        int64_t elements = gpnpu_shape_elements(&outputs[port]->shape);
        for (int64_t index = 0; index < elements; index++) {
            double value = gpnpu_tensor_get(outputs[port], index);
            json_t *finite = outputs[port]->integers && value == outputs[port]->integers[index]
                                 ? json_integer((json_int_t)value)
                                 : json_real(value);
            json_array_append_new(values, finite ? finite : json_null());
        }
        g_autofree char *name = g_utf8_make_valid(gpnpu_program_output(program, port)->name, -1);
        json_object_set_new(object, name, values);
    }
    return object;
}

static json_t *saturations_json(const GpnpuRun *run) {
    json_t *list = json_array();
    for (int index = 0; index < run->saturation_count; index++)
        json_array_append_new(list, json_pack("{so sI}", "tensor",
                                              results_json_string(run->saturations[index].tensor),
                                              "count", (json_int_t)run->saturations[index].count));
    return list;
}

/* Adds the run's members to `object`, and returns that. */
static json_t *add_run(json_t *object, const GpnpuProgram *program, const GpnpuResult *result) {
    const GpnpuRun *run = result->run;
    json_object_set_new(object, "cycles", json_integer(run->total_cycles));
    if (program->warm_entry) {
        json_object_set_new(object, "step", json_integer(run->step));
        json_object_set_new(object, "warm", json_boolean(run->step > 0));
    }
    json_object_set_new(object, "outputs", outputs_json(program, run->outputs, run->output_count));
    if (run->exit_status != 0)
        json_object_set_new(object, "exit_status", json_integer(run->exit_status));
    if (run->saturated) {
        json_object_set_new(object, "saturated", json_true());
        json_object_set_new(object, "saturations", saturations_json(run));
    }
    if (result->reference)
        json_object_set_new(object, "reference",
                            outputs_json(program, (GpnpuTensor *const *)result->reference->pdata,
                                         run->output_count));
    return object;
}

static void drop_pending(void) {
    g_clear_pointer(&pending.line, json_decref);
    if (pending.windows)
        (void)fclose(g_steal_pointer(&pending.windows));
}

static bool fail_to_hold(GError **error) {
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "a temporary file for the windows: %s",
                      g_strerror(errno));
}

static bool print_pending(GError **error) {
    if (fseek(pending.windows, 0, SEEK_SET) != 0)
        return fail_to_hold(error);
    console_print("{");
    json_dumpf(pending.line, stdout, JSON_STYLE | JSON_EMBED);
    fputs(", \"windows\": [", stdout);
    char buffer[BUFSIZ];
    for (size_t size = sizeof buffer; size == sizeof buffer;) {
        size = fread(buffer, 1, sizeof buffer, pending.windows);
        fwrite(buffer, 1, size, stdout);
    }
    puts("]}");
    drop_pending();
    return true;
}

/* A clip of which any window failed gets no line, like any other input that fails. */
static bool add_window(const GpnpuProgram *program, const GpnpuResult *result, GError **error) {
    if (pending.position != result->position || pending.next_window != result->window.index)
        return true;
    json_auto_t *window =
        add_run(json_pack("{sf}", "start_seconds", result->window.start_seconds), program, result);
    if (!pending.windows || (pending.next_window++ > 0 && fputs(", ", pending.windows) < 0) ||
        json_dumpf(window, pending.windows, JSON_STYLE) != 0)
        return fail_to_hold(error);
    if (result->run->saturated)
        json_object_set_new(pending.line, "saturated", json_true());
    return !result->window.is_last || print_pending(error);
}

bool results_print_json(const GpnpuProgram *program, const GpnpuResult *result, GError **error) {
    if (result->window.index == 0) {
        json_t *line = add_run(json_pack("{so}", "input", results_json_string(result->input)),
                               program, result);
        if (result->window.is_last) {
            results_print_line(line);
            return true;
        }
        drop_pending();
        pending.line = line;
        pending.windows = tmpfile();
        pending.position = result->position;
        pending.next_window = 0;
    }
    return add_window(program, result, error);
}
