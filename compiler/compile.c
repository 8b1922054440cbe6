/* The pipeline. gpnpu_quantise lists every step from a float graph to a quantised one, and
 * gpnpu_generate hands that to the back end. The verifier runs after each pass, and any of them can
 * be dumped. */
#include "compiler/graph/feeds.h"
#include "compiler/graph/text.h"
#include "compiler/passes/passes.h"
#include "compiler/quantise/calibrate/stream.h"
#include "compiler/quantise/equalise/equalise.h"
#include "compiler/quantise/nodes.h"
#include "compiler/quantise/pins.h"
#include "compiler/quantise/quantise.h"
#include "compiler/quantise/range_file.h"
#include "compiler/quantise/round/weights.h"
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
        bool suits =
            pass->role != PASS_OPTIMISES_WIDE || options->precision != GPNPU_PRECISION_INT8;
        if (pass->role == PASS_REQUIRED || (suits && switches_enable(options, pass->name)))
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

static bool quantise(GpnpuQuantised *quantised, Calibration *given,
                     const GpnpuCompileOptions *options, GError **error) {
    Graph *graph = quantised->graph;
    if (!check_weights(graph, error) || !quantise_survey(quantised, given, options, error) ||
        !compile_optimise(graph, options, error) || !check_weights(graph, error) ||
        !quantise_prepare(quantised, given, options, error) ||
        !finish_pass(graph, PASS_ROW_EXPONENTS, options, error) ||
        !quantise_calibrate(quantised, given, options, error))
        return false;
    g_autoptr(GHashTable) prices = prices_new();
    FormatGoal goal = {options->precision, options->target_snr_db, 0, quantised->uncalibrated,
                       prices};
    g_autoptr(GHashTable) equalised = equalise(graph, quantised->calibration, &goal);
    if (!finish_pass(graph, PASS_EQUALISE, options, error))
        return false;
    quantise_settle(quantised, equalised, goal, options);
    quantised_summarise(quantised);
    return finish_pass(quantised->graph, PASS_QUANTISE, options, error);
}

GpnpuQuantised *gpnpu_quantise(const GpnpuModel *model, const GpnpuCompileOptions *options,
                               GError **error) {
    options = options ? options : &DEFAULTS;
    if (!switches_check(options, error))
        return NULL;
    g_autoptr(GHashTable) given = options->like ? calibration_copy(options->like->calibration)
                                  : options->ranges_path
                                      ? range_file_load(options->ranges_path, error)
                                      : calibration_new();
    if (!given)
        return NULL;
    g_autoptr(GpnpuQuantised) quantised = quantised_new(model, options);
    g_autoptr(GPtrArray) steps = stream_steps(model->graph, options->calibration);
    GpnpuCompileOptions stepped = *options;
    stepped.calibration = steps ? steps : options->calibration;
    if (quantise(quantised, given, &stepped, error))
        return g_steal_pointer(&quantised);
    g_prefix_error(error, "%s: ", model->name);
    return NULL;
}

static bool wants_dump(const void *options, const char *pass) {
    return switches_dump(options, pass);
}

static void dump_tiles(const void *user, const char *pass, const char *text) {
    const GpnpuCompileOptions *options = user;
    options->dump(options->dump_user, pass, text);
}

GpnpuProgram *gpnpu_generate(const GpnpuQuantised *quantised, const GpnpuMachine *machine,
                             const GpnpuCompileOptions *options, GError **error) {
    options = options ? options : &DEFAULTS;
    if (!switches_check(options, error))
        return NULL;
    ScheduleOptions schedule = {.input_per_core = options->core_mode == GPNPU_CORES_BATCH,
                                .stream = options->stream || graph_has_feeds(quantised->graph),
                                .plans = options->plans,
                                .observer = options->observer};
    if (schedule.stream && schedule.input_per_core) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT,
                   "%s: a stream's steps follow one another, so its cores work for latency",
                   quantised->name);
        return NULL;
    }
    if (options->dump)
        schedule.dumps = (ScheduleDumps){wants_dump, dump_tiles, options};
    schedule.tuning = switches_tuning(options);
    g_autoptr(GpnpuProgram) program = schedule_program(quantised->graph, machine, &schedule, error);
    if (!program) {
        g_prefix_error(error, "%s: ", quantised->name);
        return NULL;
    }
    quantised_label(quantised, options, program);
    program->context = (int)graph_context(quantised->graph);
    if (options->dump && switches_dump(options, PASS_GENERATE)) {
        g_autofree char *text = gpnpu_disassemble(program, GPNPU_LISTING_CODE_ONLY);
        options->dump(options->dump_user, PASS_GENERATE, text);
    }
    return g_steal_pointer(&program);
}

char *gpnpu_run_tile_pass(const GpnpuQuantised *quantised, const char *text, const char *pass,
                          const GpnpuMachine *machine, const GpnpuCompileOptions *options,
                          GError **error) {
    options = options ? options : &DEFAULTS;
    if (!switches_check(options, error))
        return NULL;
    g_autoptr(Graph) empty = graph_new();
    const ScheduleOptions schedule = {.tuning = switches_tuning(options), .plans = options->plans};
    return schedule_run_pass(quantised ? quantised->graph : empty, machine, &schedule, text, pass,
                             error);
}
