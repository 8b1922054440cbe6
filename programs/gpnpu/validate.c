/* gpnpu validate: the simulated outputs beside the float model's, and where the error arose. */
#include "results.h"
#include "session.h"

#include <inttypes.h>
#include <math.h>

static struct {
    char *least_decibels;
    gboolean json;
} given;

/* The rows are printed as they come, so their widths are worked out beforehand. */
static int input_columns = sizeof "input" - 1, output_columns = sizeof "output" - 1;

static int text_columns(const char *text) {
    g_autofree char *safe = gpnpu_text_escape(text);
    return (int)g_utf8_strlen(safe, -1);
}

static void print_row(const char *input, const char *output, const char *reference,
                      const char *simulated, const char *mse) {
    g_autofree char *safe_input = gpnpu_text_escape(input);
    g_autofree char *safe_output = gpnpu_text_escape(output);
    console_print("%s%*s  %s%*s  %12s  %12s  %9s\n", safe_input,
                  input_columns - text_columns(input), "", safe_output,
                  output_columns - text_columns(output), "", reference, simulated, mse);
}

static void print_headings(const GpnpuProgram *program, const GPtrArray *inputs) {
    for (guint index = 0; index < inputs->len; index++)
        input_columns =
            MAX(input_columns, text_columns(((GpnpuInput *)inputs->pdata[index])->name));
    for (guint index = 0; index < program->outputs->len; index++)
        output_columns =
            MAX(output_columns, text_columns(gpnpu_program_output(program, index)->name));
    print_row("input", "output", "float", "simulated", "MSE");
}

/* A lone value itself, or else where the largest is, which is a classifier's class. */
static char *summarise(const GpnpuTensor *tensor) {
    if (gpnpu_shape_elements(&tensor->shape) == 0)
        return g_strdup("empty");
    if (gpnpu_shape_elements(&tensor->shape) != 1)
        return g_strdup_printf("max at %" PRId64, results_largest(tensor));
    GString *text = g_string_new("");
    results_append_value(text, tensor, 0);
    return g_string_free(text, FALSE);
}

static void print_comparison(const GpnpuProgram *program, const GpnpuResult *result) {
    g_autofree char *name = results_name(result);
    input_columns = MAX(input_columns, text_columns(name)); /* a row or window adds to its name */
    for (int index = 0; index < result->run->output_count; index++) {
        GpnpuDeviation deviation = {0};
        gpnpu_deviation_add(&deviation, result->reference->pdata[index],
                            result->run->outputs[index]);
        g_autofree char *reference = summarise(result->reference->pdata[index]);
        g_autofree char *simulated = summarise(result->run->outputs[index]);
        g_autofree char *mse = g_strdup_printf("%9.2e%s", gpnpu_deviation_mse(&deviation),
                                               result->run->saturated ? "  SATURATED" : "");
        print_row(name, gpnpu_program_output(program, index)->name, reference, simulated, mse);
    }
}

static bool show_result(Session *session, const GpnpuResult *result, GError **error) {
    if (given.json)
        return results_print_json(session->program, result, error);
    print_comparison(session->program, result);
    return true;
}

static double mean_error(const GpnpuDeviation *deviation) {
    return deviation->absolute_error_sum / (double)MAX(deviation->elements, 1);
}

/* Ends a row of the table, and appends the same figures to `rows` as a JSON object. */
static void add_figures(GpnpuTable *table, json_t *rows, json_t *row,
                        const GpnpuDeviation *deviation, double decibels) {
    double mse = gpnpu_deviation_mse(deviation);
    gpnpu_table_add(table, "%.2e", mse);
    gpnpu_table_add(table, "%.3g", mean_error(deviation));
    gpnpu_table_add(table, "%.3g", deviation->worst_error);
    gpnpu_table_add(table, "%.1f", decibels);
    json_object_update_new(row, json_pack("{so? so? so? so?}", "mse", json_real(mse), "mean_error",
                                          json_real(mean_error(deviation)), "worst_error",
                                          json_real(deviation->worst_error), "snr_db",
                                          json_real(decibels)));
    json_array_append_new(rows, row);
}

/* A row for each part of the output, named as NumPy would slice it. */
static void add_parts(GpnpuTable *table, json_t *rows, const GpnpuPort *port, int output,
                      const GArray *parts) {
    for (guint index = 0; index < parts->len; index++) {
        const GpnpuPartDeviation *part = &g_array_index(parts, GpnpuPartDeviation, index);
        if (part->output != output)
            continue;
        g_autoptr(GString) axes = g_string_new("");
        for (int axis = 0; axis < port->part_axis; axis++)
            g_string_append(axes, ":, ");
        json_int_t start = part->first, end = part->first + part->count;
        gpnpu_table_add(table, "%s[%s%lld:%lld]", port->name, axes->str, start, end);
        add_figures(table, rows,
                    json_pack("{so si sI sI}", "output", results_json_string(port->name), "axis",
                              port->part_axis, "start", start, "end", end),
                    &part->deviation, part->decibels);
    }
}

static GpnpuTable *tabulate_outputs(const GpnpuProgram *program, const GpnpuValidation *validation,
                                    json_t *rows, json_t *part_rows) {
    GpnpuTable *table =
        gpnpu_table_new("output", "MSE", "mean error", "worst error", "SNR dB", NULL);
    for (int index = 0; index < (int)validation->outputs->len; index++) {
        const GpnpuPort *port = gpnpu_program_output(program, index);
        const GpnpuDeviation *deviation =
            &g_array_index(validation->outputs, GpnpuDeviation, index);
        gpnpu_table_add(table, "%s", port->name);
        add_figures(table, rows, json_pack("{so}", "output", results_json_string(port->name)),
                    deviation, gpnpu_deviation_decibels(deviation));
        add_parts(table, part_rows, port, index, validation->parts);
    }
    return table;
}

static GpnpuTable *tabulate_regions(const GpnpuProgram *program, const GArray *deviations,
                                    json_t *rows) {
    GpnpuTable *table = gpnpu_table_new("region", "tensor", "type", "MSE", "mean error",
                                        "worst error", "SNR dB", NULL);
    for (guint index = 0; index < deviations->len; index++) {
        const GpnpuDeviation *deviation = &g_array_index(deviations, GpnpuDeviation, index);
        const GpnpuProgramTensor *tensor = gpnpu_program_tensor(program, index);
        if (deviation->elements == 0)
            continue;
        const char *region = gpnpu_program_region(program, tensor->region)->name;
        gpnpu_table_add(table, "%s", region);
        gpnpu_table_add(table, "%s", tensor->name);
        gpnpu_table_add(table, "%s", gpnpu_type_name(tensor->format.type));
        add_figures(table, rows,
                    json_pack("{so so}", "region", results_json_string(region), "tensor",
                              results_json_string(tensor->name)),
                    deviation, gpnpu_deviation_decibels(deviation));
    }
    return table;
}

static void print_summary(const GpnpuProgram *program, const GpnpuValidation *validation) {
    json_t *outputs = json_array(), *parts = json_array(), *regions = json_array();
    json_auto_t *summary =
        json_pack("{so so so}", "errors", outputs, "parts", parts, "regions", regions);
    g_autoptr(GpnpuTable) by_output = tabulate_outputs(program, validation, outputs, parts);
    g_autoptr(GpnpuTable) by_region = tabulate_regions(program, validation->tensors, regions);
    if (given.json) {
        results_print_line(json_incref(summary));
        return;
    }
    if (json_array_size(regions) > 0) {
        console_print("\n");
        console_print_table(by_region);
    }
    console_print("\n");
    console_print_table(by_output);
}

static bool run(char **arguments, GError **error) {
    double least_decibels = 0;
    g_auto(Session) session = {0};
    if (!options_real("--min-snr", given.least_decibels, &least_decibels, error) ||
        !options_session(arguments[1], &session, error))
        return false;
    session.show = show_result;
    g_autoptr(GPtrArray) inputs = gpnpu_inputs_list((const char *const *)arguments + 2);
    g_autoptr(GpnpuModel) model =
        gpnpu_job_load_model(&session.job, arguments[0], inputs, options_kernel_files(), error);
    if (!model)
        return false;
    if (!given.json)
        print_headings(session.program, inputs);
    g_autoptr(GpnpuValidation) validation = gpnpu_job_validate(&session.job, model, inputs, error);
    if (!validation || validation->run_count == 0)
        return false;
    print_summary(session.program, validation);
    return (!given.least_decibels ||
            gpnpu_validation_check(validation, session.program, least_decibels, error)) &&
           session.failures == 0;
}

static const GOptionEntry options[] = {
    OPTION_TEXT("min-snr", 0, given.least_decibels, "DB",
                "Fail unless each output and part is so far above its error"),
    OPTION_FLAG("json", given.json, "Print a line of JSON a run, then one of the errors"),
    {0},
};

const Command command_validate = {
    .name = "validate",
    .synopsis = "MODEL PROGRAM.elf INPUT...",
    .summary = "Compare a program's outputs with the float model's",
    .description =
        "Sets the simulated outputs beside the float model's, input by input. Then gives\n"
        "the error of each region's tensor and of each output and its parts, pooled over\n"
        "the inputs. The MODEL is an .onnx or .tflite file.",
    .example = "gpnpu validate lcnn_stft.onnx detector.elf clips/ --min-snr 25",
    .options = options,
    .shared_options = {stream_options, simulator_options, kernel_options},
    .least_arguments = 3,
    .most_arguments = COMMAND_ANY_COUNT,
    .run = run,
};
