/* gpnpu compile: from a model to a program file, with tables of what the compiler found. */
#include "compilation.h"

#include <gpnpu/text.h>

#include <math.h>

static struct {
    char *output, *saved_ranges, *saved_graph, **dumps;
    gboolean tensors, quiet, list_passes;
} given;

static const OutputKind output_ranges = {
    "a range file", NULL,
    "^\\{\\s*\\}|\\{.*\"\\s*:\\s*\\[\\s*[-+.\\deE]+\\s*,\\s*[-+.\\deE]+\\s*\\]"};

static const OutputKind output_graph = {"a quantised graph", NULL, "^gpnpu quantised graph "};

static void print_passes(void) {
    g_autoptr(GArray) passes = gpnpu_compiler_passes();
    g_autoptr(GpnpuTable) table = gpnpu_table_new("pass", "switch", "what it does", NULL);
    for (guint index = 0; index < passes->len; index++) {
        const GpnpuPass *pass = &g_array_index(passes, GpnpuPass, index);
        gpnpu_table_add(table, "%s", pass->name);
        gpnpu_table_add(table, "%s", pass->optimises ? "yes" : "no");
        gpnpu_table_add(table, "%s", pass->summary);
    }
    console_print_table(table);
}

static void print_dump(void *user G_GNUC_UNUSED, const char *pass, const char *text) {
    console_print("# after %s\n%s\n", pass, text);
}

/* People know a layer by its node in the model; its tensor may have a name that a pass made up. */
static void add_layer_name(GpnpuTable *table, const GpnpuLayerSummary *layer) {
    int length = (int)strcspn(layer->source, "\n;");
    if (length > 0)
        gpnpu_table_add(table, "%.*s", length, layer->source);
    else
        gpnpu_table_add(table, "%s", layer->name);
}

static void print_layers(const GArray *layers) {
    g_autoptr(GpnpuTable) table =
        gpnpu_table_new("layer", "operation", "shape", "operands", "MACs", NULL);
    int64_t total_macs = 0;
    for (guint index = 0; index < layers->len; index++) {
        const GpnpuLayerSummary *layer = &g_array_index(layers, GpnpuLayerSummary, index);
        g_autofree char *shape = gpnpu_shape_text(&layer->shape);
        add_layer_name(table, layer);
        gpnpu_table_add(table, "%s", layer->operation);
        gpnpu_table_add(table, "%s", shape);
        gpnpu_table_add(table, "%s x %s", gpnpu_type_name(layer->input_type),
                        gpnpu_type_name(layer->weight_type));
        gpnpu_table_add_count(table, layer->macs);
        total_macs += layer->macs;
    }
    if (layers->len > 0)
        console_print_table(table);
    g_autofree char *total = gpnpu_text_count(total_macs);
    console_print("%s MACs in all\n", total);
}

static void print_tensors(const GArray *tensors) {
    g_autoptr(GpnpuTable) table =
        gpnpu_table_new("tensor", "shape", "low", "high", "type", "scale", "zero point", NULL);
    for (guint index = 0; index < tensors->len; index++) {
        const GpnpuTensorSummary *tensor = &g_array_index(tensors, GpnpuTensorSummary, index);
        g_autofree char *shape = gpnpu_shape_text(&tensor->shape);
        gpnpu_table_add(table, "%s", tensor->name);
        gpnpu_table_add(table, "%s", shape);
        gpnpu_table_add(table, "%.5g", tensor->low);
        gpnpu_table_add(table, "%.5g", tensor->high);
        gpnpu_table_add(table, "%s", gpnpu_type_name(tensor->format.type));
        gpnpu_table_add(table, "%.5g", tensor->format.scale);
        gpnpu_table_add(table, "%d", tensor->format.zero_point);
    }
    console_print_table(table);
    console_print("\n");
}

static void print_estimates(const GArray *estimates) {
    for (guint index = 0; index < estimates->len; index++) {
        const GpnpuEstimate *estimate = &g_array_index(estimates, GpnpuEstimate, index);
        g_autofree char *name = gpnpu_text_escape(estimate->output);
        const char *basis = estimate->measured ? "on calibration inputs" : "by the error model";
        if (estimate->snr_db == INFINITY)
            console_print("output %s: estimated exact, %s\n", name, basis);
        else
            console_print("output %s: estimated SNR %.1f dB, %s\n", name, estimate->snr_db, basis);
    }
}

static bool save(const GpnpuQuantised *quantised, const GpnpuProgram *program, GError **error) {
    /* Given back, they would pass for measured ones. */
    if (given.saved_ranges && program->uncalibrated)
        return command_misuse(error,
                              "these ranges are invented, so --save-ranges needs --calibrate");
    g_autofree char *ranges = given.saved_ranges ? gpnpu_quantised_ranges(quantised) : NULL;
    return gpnpu_observer_progress(console_observer(), "save", 0, 0, error) &&
           (!given.saved_graph ||
            gpnpu_quantised_save(quantised, program, given.saved_graph, error)) &&
           (!ranges || gpnpu_file_save(given.saved_ranges, ranges, strlen(ranges), error)) &&
           gpnpu_program_save(program, given.output, error);
}

static bool generate(const Compilation *compilation, const GpnpuQuantised *quantised,
                     const GpnpuMachine *machine, GError **error) {
    if (given.tensors)
        print_tensors(gpnpu_quantised_tensors(quantised));
    g_autoptr(GpnpuProgram) program = gpnpu_source_generate(&compilation->source, quantised,
                                                            machine, &compilation->options, error);
    if (!program || !save(quantised, program, error))
        return false;
    if (!given.quiet) {
        print_layers(gpnpu_quantised_layers(quantised));
        print_estimates(gpnpu_quantised_estimates(quantised));
    }
    return true;
}

static bool compile_model(const Compilation *compilation, const GpnpuMachine *machine,
                          GError **error) {
    g_autoptr(GPtrArray) calibration = NULL;
    g_autoptr(GpnpuModel) model = gpnpu_source_load(&compilation->source, &calibration, error);
    /* Only now is it known which other files hold the model's weights. */
    if (!model || !outputs_spare_all(gpnpu_model_files(model), error))
        return false;
    GpnpuCompileOptions options = compilation->options;
    options.calibration = calibration;
    g_autoptr(GpnpuQuantised) quantised =
        gpnpu_source_quantise(&compilation->source, model, &options, error);
    return quantised && generate(compilation, quantised, machine, error);
}

static bool compile_saved(const Compilation *compilation, const GpnpuMachine *machine,
                          GError **error) {
    const char *option = given.saved_ranges ? "save-ranges" : options_first_for_quantiser();
    if (option)
        return command_misuse(error, "%s is quantised already, so --%s needs its model",
                              compilation->source.path, option);
    g_autoptr(GpnpuQuantised) quantised = gpnpu_quantised_load(compilation->source.path, error);
    return quantised && generate(compilation, quantised, machine, error);
}

static bool check_outputs(const Compilation *compilation, GError **error) {
    return outputs_claim_kind(given.output, &output_program, error) &&
           outputs_claim_kind(given.saved_ranges, &output_ranges, error) &&
           outputs_claim_kind(given.saved_graph, &output_graph, error) &&
           outputs_spare(compilation->source.path, error) &&
           outputs_spare(compilation->options.ranges_path, error) &&
           outputs_spare_values(compilation->source.fixed, error) &&
           outputs_spare_inputs(compilation->inputs, error) && options_spare_files(error);
}

static bool run(char **arguments, GError **error) {
    if (given.list_passes) {
        print_passes();
        return true;
    }
    if (!arguments[0] || !given.output)
        return command_misuse(error, "compile takes a model first, and -o PROGRAM.elf");
    GpnpuMachine machine = gpnpu_machine_default();
    g_auto(Compilation) compilation = {0};
    if (!options_compilation(arguments[0], &compilation, error) ||
        !check_outputs(&compilation, error) || !options_machine(&machine, error))
        return false;
    compilation.options.dump_after = (const char *const *)given.dumps;
    compilation.options.dump = print_dump;
    return gpnpu_is_quantised_file(arguments[0]) ? compile_saved(&compilation, &machine, error)
                                                 : compile_model(&compilation, &machine, error);
}

static const GOptionEntry options[] = {
    OPTION_TEXT("output", 'o', given.output, "PROGRAM.elf", "The program file to write"),
    OPTION_TEXT("save-ranges", 0, given.saved_ranges, "FILE", "Write the ranges, for --ranges"),
    OPTION_TEXT("save-quantised", 0, given.saved_graph, "FILE",
                "Write the quantised graph, to compile as a MODEL"),
    OPTION_FLAG("tensors", given.tensors, "Print each tensor's range and format"),
    OPTION_LIST("dump-after", given.dumps, "PASS|all", "Print the IR after a pass"),
    OPTION_FLAG("list-passes", given.list_passes, "List the passes, and do nothing else"),
    {"quiet", 'q', 0, G_OPTION_ARG_NONE, &given.quiet, "Leave out the MACs and the estimates",
     NULL},
    {0},
};

const Command command_compile = {
    .name = "compile",
    .synopsis = "MODEL.onnx|MODEL.tflite [--calibrate INPUT... | --ranges FILE] -o PROGRAM.elf",
    .summary = "Compile an ONNX or TFLite model into a device program",
    .description =
        "Quantises the model, plans its memory and writes one program that runs all of\n"
        "it on the device. Prints the MACs by layer and each output's estimated accuracy.\n"
        "Without calibration inputs or ranges a float model still compiles, and gives its\n"
        "cycles alone.",
    .example = "gpnpu compile lcnn_stft.onnx --calibrate calibration/ -o detector.elf",
    .options = options,
    .shared_options = {compiler_options, state_options, audio_options, machine_options,
                       kernel_options},
    .most_arguments = 1,
    .run = run,
};
