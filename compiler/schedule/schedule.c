/* The back end's pipeline. The verifier runs after each pass, and any of them can be dumped. */
#include "compiler/codegen/generate.h"
#include "compiler/graph/feeds.h"
#include "compiler/schedule/passes.h"
#include "compiler/schedule/tiling/tiler.h"
#include "compiler/tile/cost.h"
#include "compiler/tile/text.h"
#include "compiler/tile/verify.h"
#include "isa/integer.h"

#include <inttypes.h>
#include <math.h>

const SchedulePass schedule_passes[] = {
    {"fuse-maps", "compute a tree of elementwise nodes in one kernel", TUNE_FUSE_MAPS, NULL},
    {"in-place", "make the inputs of a concat or pad where they belong", TUNE_IN_PLACE, NULL},
    {"lower", "give every tensor a buffer, and every tree of nodes a kernel call", 0, pass_lower},
    {"epilogues", "compute the maps behind a product before it stores", TUNE_EPILOGUES, NULL},
    {"fuse-rows", "run a softmax or a normalisation on rows that stay in LRM", TUNE_FUSE_ROWS,
     NULL},
    {"fuse", "join calls so that what passes between them stays in LRM", 0, pass_fuse},
    {"strips", "run chains of calls strip by strip", TUNE_STRIPS, NULL},
    {"interleave", "cut the chains that would wait for the link", 0, pass_strips},
    {"place", "choose the tensors that live in OCM", 0, pass_place},
    {"keep-in-lrm", "let a layer read its input in LRM", TUNE_KEEP_IN_LRM, NULL},
    {"keep", "leave images in the array from layer to layer", 0, pass_keep},
    {"partition", "share each call among the cores", 0, pass_partition},
    {"spread", "choose by cost a layer's dataflow and tile", TUNE_SPREAD, NULL},
    {"skip-zeros", "leave out each row's leading and trailing zero weights", TUNE_SKIP_ZEROS, NULL},
    {"tables", "look functions up in tables", TUNE_TABLES, NULL},
    {"pack-weights", "send narrow weights packed, and widen them on the array", TUNE_PACK_WEIGHTS,
     NULL},
    {"reorder", "schedule instructions around latencies", TUNE_REORDER, NULL},
    {"tile", "turn each call into loops, copies and bodies", 0, pass_tile},
    {"double-buffer", "overlap array DMA with compute", TUNE_DOUBLE_BUFFER, NULL},
    {"allocate", "give every buffer its slots and its address", 0, pass_allocate},
    {"prefetch", "overlap external DMA with compute", TUNE_PREFETCH, NULL},
    {"pipeline", "start copies early, and wait for them late", 0, pass_pipeline},
    {NULL, NULL, 0, NULL},
};

ArithmeticOptions schedule_arithmetic(unsigned tuning) {
    return (ArithmeticOptions){tuning & TUNE_FUSE_MAPS, tuning & TUNE_TABLES};
}

static int64_t weight_bytes(const Graph *graph) {
    int64_t bytes = 0;
    GRAPH_EACH_NODE (node, graph)
        bytes += node->weights.values
                     ? node_elements(node->inputs[1]) * gpnpu_type_bytes(node->weights.type)
                     : 0;
    return bytes;
}

Schedule schedule_new(const Graph *graph, const GpnpuMachine *machine,
                      const ScheduleOptions *options, int cores) {
    Schedule schedule = {
        .graph = graph,
        .arithmetic = arithmetic_new(graph, schedule_arithmetic(options->tuning)),
        .machine = machine,
        .options = *options,
        .cores = cores,
        .is_mostly_warm = options->stream && weight_bytes(graph) <= machine->ocm_size / 2,
        .tiles = tile_program_new(machine),
        .inputs = g_new0(Buffer *, graph->inputs->len + 1),
        .outputs = g_new0(Buffer *, graph->outputs->len + 1),
        .states = g_new0(Buffer *, graph->inputs->len + 1),
        .plans = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                       g_free),
    };
    schedule.options.input_per_core &= gpnpu_machine_cores(machine) > 1;
    schedule.tiles->sharers =
        options->input_per_core ? machine->num_cores : MIN(cores, machine->num_cores);
    return schedule;
}

void schedule_clear(Schedule *schedule) {
    tile_program_free(schedule->tiles);
    arithmetic_free((Arithmetic *)schedule->arithmetic);
    g_free(schedule->inputs);
    g_free(schedule->outputs);
    g_free(schedule->states);
    g_hash_table_unref(schedule->plans);
}

bool schedule_step(Schedule *schedule, const SchedulePass *pass, GError **error) {
    if (!pass->run(schedule, error))
        return false;
    tile_program_drop_unused(schedule->tiles);
    if (tile_program_verify(schedule->tiles, error))
        return true;
    g_prefix_error(error, "after the pass %s, ", pass->name);
    return false;
}

/* A switch's dump is that of the pass that it steers. */
static bool run_passes(Schedule *schedule, const ScheduleDumps *dumps, GError **error) {
    bool is_wanted = false;
    for (const SchedulePass *pass = schedule_passes; pass->name; pass++) {
        is_wanted |= dumps && dumps->wants && dumps->wants(dumps->user, pass->name);
        if (!pass->run)
            continue;
        if (!schedule_step(schedule, pass, error))
            return false;
        g_autofree char *text = is_wanted ? tile_program_print(schedule->tiles) : NULL;
        if (text)
            dumps->dump(dumps->user, pass->name, text);
        is_wanted = false;
    }
    return true;
}

static int64_t predicted_cycles(TileProgram *tiles) {
    int64_t cycles = 0;
    for (int core = 0; core < tiles->core_count; core++) {
        int64_t own = cost_of_core(tiles, core, NULL);
        cycles = MAX(cycles, own);
    }
    return cycles;
}

/* Every working core fetches its own code and weights over a shared link, so a small model is
 * faster on fewer. Halves their number until that is predicted to be 5% worse than the best. A
 * stream's state lies in one core. */
static bool choose_cores(const Graph *graph, const GpnpuMachine *machine,
                         const ScheduleOptions *options, Schedule *best, GError **error) {
    int64_t least = INT64_MAX;
    const int most =
        options->input_per_core || graph_has_feeds(graph) ? 1 : gpnpu_machine_cores(machine);
    for (int cores = most; cores > 0; cores /= 2) {
        g_auto(Schedule) schedule = schedule_new(graph, machine, options, cores);
        if (!run_passes(&schedule, most == 1 ? &options->dumps : NULL, error))
            return false;
        int64_t cycles = most == 1 ? 0 : predicted_cycles(schedule.tiles);
        if (cycles - cycles / 20 > least)
            break;
        if (cycles < least) {
            least = cycles;
            const Schedule former = *best;
            *best = schedule;
            schedule = former;
        }
    }
    if (most == 1 || !options->dumps.wants)
        return true;
    g_auto(Schedule) shown = schedule_new(graph, machine, options, best->cores);
    return run_passes(&shown, &options->dumps, error);
}

GpnpuProgram *schedule_program(const Graph *graph, const GpnpuMachine *machine,
                               const ScheduleOptions *options, GError **error) {
    g_auto(Schedule) schedule = schedule_new(graph, machine, options, 1);
    if (!choose_cores(graph, machine, options, &schedule, error))
        return NULL;
    g_autoptr(GpnpuProgram) program = gpnpu_program_new(machine);
    describe_program(&schedule, program);
    int64_t code_offset = round_up(program->data_address - ISA_EXTERNAL_BASE + program->data->len,
                                   machine->icache_line_size);
    program->code_address = (uint32_t)(ISA_EXTERNAL_BASE + code_offset);
    int64_t core_stride = schedule.options.input_per_core ? external_data_bytes(schedule.tiles) : 0;
    if (!generate_code(schedule.tiles, core_stride, program, error))
        return NULL;
    int64_t bytes = code_offset + program->code->len;
    program->external_bytes = (uint32_t)bytes;
    return check_external_size(bytes, error) ? g_steal_pointer(&program) : NULL;
}

double schedule_price(const Graph *graph, const GpnpuMachine *machine) {
    g_auto(Schedule) schedule = schedule_new(
        graph, machine, &(ScheduleOptions){.tuning = TUNE_ALL & ~TUNE_DOUBLE_BUFFER}, 1);
    double cycles = 0;
    pass_lower(&schedule, NULL);
    EACH_STATEMENT (statement, schedule.tiles->cores[0]) {
        const KernelCall *call = statement->kernel;
        if (call_is_copy(call))
            continue;
        int64_t own = call_cost(&schedule, call, 0, NULL);
        cycles += own >= COST_NEVER ? INFINITY : (double)own;
    }
    return cycles;
}

bool check_external_size(int64_t bytes, GError **error) {
    if (bytes <= GPNPU_PROGRAM_MAX_BYTES)
        return true;
    return gpnpu_fail(error, GPNPU_ERROR_CAPACITY,
                      "the program needs %" PRId64 " bytes of external memory, %" PRId64
                      " more than a program may use",
                      bytes, bytes - GPNPU_PROGRAM_MAX_BYTES);
}
