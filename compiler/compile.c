/* The pipeline. gpnpu_quantise lists every step from a float graph to a quantised one, and
 * gpnpu_generate hands that to the back end. The verifier runs after each pass, and any of them can
 * be dumped. */
#include "compiler/graph/text.h"
#include "compiler/passes/passes.h"
#include "compiler/quantise/exponent.h"
#include "compiler/quantise/formats.h"
#include "compiler/quantise/groups.h"
#include "compiler/quantise/modulus.h"
#include "compiler/quantise/nodes.h"
#include "compiler/quantise/pins.h"
#include "compiler/quantise/ranges.h"
#include "compiler/quantise/runs.h"
#include "compiler/quantise/weights.h"
#include "compiler/quantised.h"
#include "compiler/schedule/schedule.h"
#include "compiler/switches.h"

#include <gpnpu/assembly.h>

static const GpnpuCompileOptions DEFAULTS = {0};

static bool finish_pass(const Graph *graph, const char *pass, const GpnpuCompileOptions *options,
                        GError **error) {
    if (options->dump && switches_dump(options, pass)) {
        g_autofree char *text = graph_print(graph, PRINT_BRIEF);
        options->dump(options->dump_user, pass, text);
    }
    if (graph_verify(graph, error))
        return gpnpu_observer_progress(options->observer, "optimising", 0, 0, error);
    g_prefix_error(error, "after the pass %s, ", pass);
    return false;
}

bool compile_optimise(Graph *graph, const GpnpuCompileOptions *options, GError **error) {
    if (!pins_apply(graph, options->pins, error) ||
        !finish_pass(graph, PASS_IMPORT, options, error))
        return false;
    for (const GraphPass *pass = graph_passes; pass < graph_passes + graph_pass_count; pass++) {
        if (pass->required || switches_enable(options, pass->name))
            pass->run(graph);
        if (!finish_pass(graph, pass->name, options, error))
            return false;
    }
    return true;
}

/* Both before the passes and after them, since they can fold finite constants into infinite ones.
 */
static bool check_weights(const Graph *graph, GError **error) {
    GRAPH_EACH_NODE (node, graph)
        if (has_constant_weights(node) && !weights_check(node, error))
            return false;
    return true;
}

static const GPtrArray *runs_of(const GpnpuCompileOptions *options) {
    return options->calibration && options->calibration->len > 0 ? options->calibration : NULL;
}

static bool share_exponents(GpnpuQuantised *quantised, Calibration *given,
                            const GpnpuCompileOptions *options, GError **error) {
    Calibration *calibration = quantised->calibration;
    exponents_prepare(quantised->graph);
    if (runs_of(options) &&
        !exponents_measure(calibration, quantised->graph, runs_of(options), error))
        return false;
    ranges_override_row_peaks(calibration, given, quantised->graph);
    exponents_share(quantised->graph, calibration, options->precision == GPNPU_PRECISION_INT8);
    moduli_scale(quantised->graph);
    return finish_pass(quantised->graph, PASS_ROW_EXPONENTS, options, error);
}

static void warn_of_invention(GpnpuQuantised *quantised, const GpnpuCompileOptions *options) {
    const char *name = quantised->model->name;
    if (formats_come_with_model(quantised->graph) || quantised->graph->inputs->len == 0)
        return;
    quantised->uncalibrated = !options->ranges_path;
    if (quantised->uncalibrated)
        gpnpu_observer_warn(
            options->observer,
            "%s: with no calibration data the cycles are real, but the outputs mean nothing", name);
    else
        gpnpu_observer_warn(options->observer,
                            "%s leaves out some of what calibration measures, which random inputs "
                            "now stand in for: validate the program",
                            options->ranges_path);
}

/* Data comes first, ranges override it, and invented inputs make up for what neither has. */
static bool calibrate(GpnpuQuantised *quantised, Calibration *given,
                      const GpnpuCompileOptions *options, GError **error) {
    const Graph *graph = quantised->graph;
    const GpnpuModel *model = quantised->model;
    g_autoptr(GHashTable) ranges =
        ranges_match(given, graph, model->graph, model->tensor_names, error);
    if (!ranges) {
        g_prefix_error(error, "%s: ", options->ranges_path);
        return false;
    }
    const GPtrArray *runs = runs_of(options);
    g_autoptr(GPtrArray) invented = NULL;
    if (!runs && !calibration_covers(ranges, graph)) {
        runs = invented = runs_invent(graph, ranges, error);
        if (!invented)
            return false;
        warn_of_invention(quantised, options);
        ranges_override(quantised->calibration, ranges);
    }
    g_autoptr(GPtrArray) steps = runs ? runs_continue_stream(graph, runs) : NULL;
    if (steps && !calibration_measure(quantised->calibration, graph, steps, invented != NULL,
                                      options->observer, error))
        return false;
    ranges_override(quantised->calibration, ranges);
    return true;
}

static bool quantise(GpnpuQuantised *quantised, Calibration *given,
                     const GpnpuCompileOptions *options, GError **error) {
    groups_separate(quantised->graph);
    if (!calibrate(quantised, given, options, error))
        return false;
    formats_choose(quantised->graph, quantised->calibration, options->precision,
                   quantised->uncalibrated);
    quantised_summarise(quantised);
    return finish_pass(quantised->graph, PASS_QUANTISE, options, error);
}

GpnpuQuantised *gpnpu_quantise(const GpnpuModel *model, const GpnpuCompileOptions *options,
                               GError **error) {
    options = options ? options : &DEFAULTS;
    if (!switches_check(options, error))
        return NULL;
    g_autoptr(GHashTable) given =
        options->ranges_path ? ranges_load(options->ranges_path, error) : calibration_new();
    if (!given)
        return NULL;
    g_autoptr(GpnpuQuantised) quantised = quantised_new(model, options);
    Graph *graph = quantised->graph;
    if (check_weights(graph, error) &&
        runs_check(graph, runs_of(options), options->observer, error) &&
        compile_optimise(graph, options, error) && check_weights(graph, error) &&
        share_exponents(quantised, given, options, error) &&
        quantise(quantised, given, options, error))
        return g_steal_pointer(&quantised);
    g_prefix_error(error, "%s: ", model->name);
    return NULL;
}

static void label_program(GpnpuProgram *program, const GpnpuQuantised *quantised,
                          const GpnpuCompileOptions *options) {
    GpnpuCompileOptions used = *options;
    used.precision = quantised->precision;
    used.pins = (const char *const *)quantised->pins;
    program->options = switches_print(&used);
    program->source = g_filename_display_basename(quantised->model->name);
    program->model_digest = g_strdup(gpnpu_model_digest(quantised->model));
    program->uncalibrated = quantised->uncalibrated;
    for (guint i = 0; i < program->inputs->len; i++)
        gpnpu_program_input(program, i)->frozen = g_strdup(quantised->model->frozen->pdata[i]);
}

GpnpuProgram *gpnpu_generate(const GpnpuQuantised *quantised, const GpnpuMachine *machine,
                             const GpnpuCompileOptions *options, GError **error) {
    options = options ? options : &DEFAULTS;
    if (!switches_check(options, error))
        return NULL;
    ScheduleOptions schedule = {.input_per_core = options->core_mode == GPNPU_CORES_BATCH,
                                .observer = options->observer};
    bool dumps = switches_dump(options, PASS_GENERATE);
    for (const ScheduleSwitch *option = schedule_switches; option->name; option++) {
        schedule.tuning |= switches_enable(options, option->name) ? option->tuning : 0;
        dumps |= switches_dump(options, option->name);
    }
    g_autoptr(GpnpuProgram) program = schedule_program(quantised->graph, machine, &schedule, error);
    if (!program) {
        g_prefix_error(error, "%s: ", quantised->model->name);
        return NULL;
    }
    label_program(program, quantised, options);
    if (options->dump && dumps) {
        g_autofree char *text = gpnpu_disassemble(program, GPNPU_LISTING_CODE_ONLY);
        options->dump(options->dump_user, PASS_GENERATE, text);
    }
    return g_steal_pointer(&program);
}
