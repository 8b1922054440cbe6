/* A simulator's life: building the machine, making it cold for each run, and gathering the result.
 * sim/state.h is the map of the rest. */
#include "isa/integer.h"
#include "isa/support/allocate.h"
#include "sim/cosim/cosim.h"
#include "sim/engine.h"
#include "sim/guard.h"
#include "sim/ports.h"
#include "sim/profile.h"
#include "sim/saturation.h"
#include "sim/stretch.h"

/* A larger limit would let sums of cycles overflow, and could never be reached. */
#define MAX_CYCLE_LIMIT (INT64_C(1) << 56)

enum { POLL_CYCLES = 1 << 18 }; /* of one core, between two questions to the observer */

static size_t tile_bytes(const GpnpuMachine *machine) {
    return sizeof(Tile) + ((size_t)(machine->lrm_size + 3) / 4 + LANES_STRAY_ROWS) * sizeof(Row);
}

static size_t cache_line_count(const GpnpuMachine *machine) {
    return (size_t)(machine->icache_size / machine->icache_line_size);
}

static bool build_core(Simulator *simulator, Core *core, GError **error) {
    const GpnpuMachine *machine = &simulator->machine;
    core->simulator = simulator;
    core->number = (int)(core - simulator->cores);
    for (int engine = 0; engine < ISA_ENGINE_COUNT; engine++) {
        DmaEngine *dma = &core->engines[engine];
        dma->ring_mask = (1 << g_bit_storage(machine->dma_queue_depth - 1)) - 1;
        dma->queue = g_new(Transfer, dma->ring_mask + 1);
    }
    core->tile_count = (int)divide_up(simulator->pe_count, LANES);
    size_t bytes = core->tile_count * tile_bytes(machine);
    core->cache_lines = allocate_zeros(cache_line_count(machine) * sizeof(uint32_t),
                                       "a core's instruction cache", error);
    if (!core->cache_lines ||
        !memory_init(&core->ocm, ISA_OCM_BASE, machine->ocm_size, "a core's OCM", error) ||
        !memory_init(&core->array, 0, (int64_t)bytes, "a core's PEs", error))
        return false;
    for (int i = 0; i < core->tile_count; i++)
        core->tiles[i] = (Tile *)(core->array.bytes + i * tile_bytes(machine));
    return true;
}

static void release_core(Core *core) {
    profile_release(core);
    guard_release(core);
    memory_release(&core->ocm);
    memory_release(&core->array);
    for (int engine = 0; engine < ISA_ENGINE_COUNT; engine++)
        g_free(core->engines[engine].queue);
    g_free(core->cache_lines);
}

static void copy_part(const Memory *external, int64_t address, const GByteArray *image, int64_t low,
                      int64_t end) {
    low = MAX(low, address);
    end = MIN(end, address + image->len);
    if (low < end)
        memcpy(memory_at(external, low), image->data + (low - address), (size_t)(end - low));
}

/* Puts the program's code and data into [low, end) of external memory. */
static void load_image(const void *user, int64_t low, int64_t end) {
    const Simulator *simulator = user;
    const GpnpuProgram *program = simulator->program;
    copy_part(&simulator->external, program->code_address, program->code, low, end);
    copy_part(&simulator->external, program->data_address, program->data, low, end);
}

GpnpuSimulator *gpnpu_simulator_new(const GpnpuProgram *program, const GpnpuMachine *machine,
                                    GError **error) {
    if (!machine)
        machine = &program->machine;
    if (!gpnpu_program_check(program, error) || !gpnpu_machine_check(machine, error) ||
        !gpnpu_machine_compatible(&program->machine, machine, error))
        return NULL;
    g_assert(machine->pe_rows <= MAX_ROWS && machine->pe_cols <= MAX_COLUMNS &&
             machine->lrm_size <= MAX_LRM_BYTES && gpnpu_machine_cores(machine) <= MAX_CORES);

    g_autoptr(GpnpuSimulator) simulator = g_new(Simulator, 1);
    *simulator = (Simulator){
        .program = program,
        .machine = *machine,
        .pe_count = gpnpu_machine_pes(machine),
        .core_count = gpnpu_machine_cores(machine),
        .region_count = MAX((int)program->regions->len, 1),
        .cores = g_new0(Core, gpnpu_machine_cores(machine)),
        .saturation = saturation_new(program, gpnpu_machine_cores(machine)),
        .operation_blocks = g_ptr_array_new_with_free_func(g_free),
        .external_users = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    simulator->operations = allocate_zeros((program->code->len / 4 + 1) * sizeof(Operation *),
                                           "the program's decoded code", error);
    if (!simulator->operations ||
        !memory_init(&simulator->external, ISA_EXTERNAL_BASE, program->external_bytes,
                     "the program's external memory", error))
        return NULL;
    load_image(simulator, 0, INT64_MAX);
    EACH_CORE (simulator, core)
        if (!build_core(simulator, core, error))
            return NULL;
    return g_steal_pointer(&simulator);
}

void gpnpu_simulator_free(GpnpuSimulator *simulator) {
    if (!simulator)
        return;
    g_clear_pointer(&simulator->engine_state, simulator->free_engine_state);
    EACH_CORE (simulator, core)
        release_core(core);
    g_free(simulator->cores);
    memory_release(&simulator->external);
    g_free(simulator->operations);
    g_ptr_array_unref(simulator->operation_blocks);
    g_hash_table_unref(simulator->external_users);
    stretches_free(simulator);
    g_clear_pointer(&simulator->captures, g_array_unref);
    saturation_free(simulator->saturation);
    g_clear_error(&simulator->error);
    g_free(simulator);
}

static void reset_engine(DmaEngine *dma) {
    *dma = (DmaEngine){.queue = dma->queue, .ring_mask = dma->ring_mask};
    dma->fields[ISA_DMA_COUNT1] = dma->fields[ISA_DMA_COUNT2] = dma->fields[ISA_DMA_COUNT3] = 1;
}

static void clear_memories(Core *core) {
    memory_reset(&core->ocm, NULL, NULL);
    memory_reset(&core->array, NULL, NULL);
    memory_to_write(&core->array, 0, core->array.size); /* the back ends mark no pages */
    memset(core->cache_lines, 0, cache_line_count(&core->simulator->machine) * sizeof(uint32_t));
}

static bool reset_core(Core *core, const Backend *backend, GError **error) {
    const Simulator *simulator = core->simulator;
    if (!simulator->step)
        clear_memories(core);
    for (int i = 0; i < core->tile_count; i++)
        memset(core->tiles[i], 0, offsetof(Tile, lrm));
    for (int engine = 0; engine < ISA_ENGINE_COUNT; engine++)
        reset_engine(&core->engines[engine]);

    memset(core, 0, offsetof(Core, simulator));
    core->pc = simulator_entry(simulator);
    core->bound_low = INT32_MIN;
    core->bound_high = INT32_MAX;
    core->clock.barrier.end_cycle = NOT_YET;
    core->poll_cycle = POLL_CYCLES;
    core->backend = backend;
    profile_reset(core);
    return guard_reset(core, error);
}

static bool check_trace_region(const Simulator *simulator, GError **error) {
    const char *name = simulator->options.trace_region;
    for (int region = 0; name && region < simulator->region_count; region++)
        if (strcmp(name, simulator_region_name(simulator, region)) == 0)
            return true;
    return !name || gpnpu_fail(error, GPNPU_ERROR_INPUT, "the program has no region '%s'", name);
}

/* 0 sets no limit. */
static void limit_stretch(Simulator *simulator, int64_t instructions, int64_t cycles) {
    const GpnpuRunOptions *options = &simulator->options;
    simulator->instructions_left = instructions ? instructions : INT64_MAX;
    simulator->stop_cycle =
        cycles ? gpnpu_simulator_cycle(simulator) + MIN(cycles, MAX_CYCLE_LIMIT) : INT64_MAX;
    simulator->observed = instructions || simulator->watcher.pauses || options->trace ||
                          options->commit || options->record_instructions;
}

static bool check_can_go_on(const Simulator *simulator, const GpnpuRunOptions *options,
                            GError **error) {
    const GpnpuRunOptions *last = &simulator->options;
    int context = simulator->program->context;
    if (context && simulator->steps_done >= context)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "the context of %d tokens is full; compile for a longer one", context);
    const char *problem = NULL;
    if (!simulator->program->warm_entry)
        problem = "a program that was compiled as a stream";
    else if (!simulator->steps_done)
        problem = "a step before it that finished";
    else if ((options->engine == GPNPU_ENGINE_RTL) != (last->engine == GPNPU_ENGINE_RTL) ||
             options->check_unwritten != last->check_unwritten)
        problem = "the engine and the checks of the step before";
    return !problem || gpnpu_fail(error, GPNPU_ERROR_INPUT, "a warm step needs %s", problem);
}

bool simulator_begin(Simulator *simulator, const GpnpuTensor *const *inputs, int input_count,
                     const GpnpuRunOptions *options, const Watcher *watcher, GError **error) {
    bool warm = options && options->warm;
    if (warm && !check_can_go_on(simulator, options, error))
        return false;
    simulator->step = warm ? simulator->steps_done : 0;
    simulator->steps_done = 0;
    simulator->is_under_way = false;
    if (!warm || options->engine != GPNPU_ENGINE_RTL) /* whose memories are its own */
        g_clear_pointer(&simulator->engine_state, simulator->free_engine_state);
    simulator->options = options ? *options : (GpnpuRunOptions){0};
    options = &simulator->options;
    simulator->options.cycle_limit = options->cycle_limit > 0
                                         ? MIN(options->cycle_limit, MAX_CYCLE_LIMIT)
                                         : GPNPU_DEFAULT_CYCLE_LIMIT;
    const Backend *backend = lanes_backend(options->backend);
    if (!backend)
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED, "this host cannot run the %s back end",
                          gpnpu_backend_name(options->backend));

    simulator->watcher = watcher ? *watcher : (Watcher){0};
    limit_stretch(simulator, 0, 0);
    simulator->faulted = NULL;
    simulator->link_cycle = 0;
    simulator->barriers_passed = 0;
    g_clear_error(&simulator->error);
    g_hash_table_remove_all(simulator->external_users);
    if (!warm)
        memory_reset(&simulator->external, load_image, simulator);
    EACH_CORE (simulator, core)
        if (!reset_core(core, backend, error))
            return false;
    if (check_trace_region(simulator, error) && ports_choose_captures(simulator, error) &&
        ports_write_inputs(simulator, inputs, input_count, error))
        return true;
    simulator->steps_done = simulator->step; /* a refused input costs a stream nothing */
    return false;
}

void *simulator_allocate(Simulator *simulator, size_t bytes, const char *what) {
    return allocate_zeros(bytes, what, simulator->error ? NULL : &simulator->error);
}

void simulator_poll(Core *core) {
    Simulator *simulator = core->simulator;
    if (core->now < core->poll_cycle || simulator->error)
        return;
    core->poll_cycle = core->now + POLL_CYCLES;
    gpnpu_observer_progress(simulator->options.observer, "simulate", core->now, 0,
                            &simulator->error);
}

bool gpnpu_simulator_has_exited(const Simulator *simulator) {
    EACH_CORE (simulator, core)
        if (!core->exited)
            return false;
    return true;
}

int64_t gpnpu_simulator_steps(const GpnpuSimulator *simulator) {
    return simulator->steps_done;
}

int64_t gpnpu_simulator_cycle(const GpnpuSimulator *simulator) {
    int64_t cycle = 0;
    EACH_CORE (simulator, core)
        cycle = MAX(cycle, core->now);
    return cycle;
}

bool simulator_should_stop(const Simulator *simulator) {
    return simulator->error || simulator->instructions_left <= 0 ||
           gpnpu_simulator_cycle(simulator) >= simulator->stop_cycle ||
           gpnpu_simulator_has_exited(simulator);
}

int simulator_exit_status(const Simulator *simulator) {
    EACH_CORE (simulator, core)
        if (core->exit_status)
            return core->exit_status;
    return 0;
}

GpnpuRun *simulator_end(Simulator *simulator, GError **error) {
    if (simulator->error) {
        g_propagate_error(error, g_error_copy(simulator->error));
        return NULL;
    }
    g_autoptr(GpnpuRun) run = g_new0(GpnpuRun, 1);
    run->exit_status = simulator_exit_status(simulator);
    run->core_count = simulator->core_count;
    run->total_cycles = gpnpu_simulator_cycle(simulator);
    run->step = simulator->step;
    simulator->steps_done = simulator->step + 1;
    profile_report(simulator, run);
    return ports_report(simulator, run, error) ? g_steal_pointer(&run) : NULL;
}

bool gpnpu_simulator_start(GpnpuSimulator *simulator, const GpnpuTensor *const *inputs,
                           int input_count, const GpnpuRunOptions *options, GError **error) {
    simulator->is_under_way = simulator_begin(simulator, inputs, input_count, options, NULL, error);
    return simulator->is_under_way;
}

bool gpnpu_simulator_advance(GpnpuSimulator *simulator, int64_t instructions, int64_t cycles,
                             GError **error) {
    if (!simulator->is_under_way)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "no run is under way; start one first");
    if (instructions < 0 || cycles < 0)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "a run cannot go backwards");
    limit_stretch(simulator, instructions, cycles);
    if (simulator->options.engine == GPNPU_ENGINE_STEPPING)
        stepping_run(simulator);
    else if (simulator->options.engine == GPNPU_ENGINE_RTL)
        cosim_run(simulator);
    else
        fast_run(simulator);
    if (simulator->error)
        g_propagate_error(error, g_error_copy(simulator->error));
    return !simulator->error;
}

GpnpuRun *gpnpu_simulator_finish(GpnpuSimulator *simulator, GError **error) {
    bool has_exited = gpnpu_simulator_advance(simulator, 0, 0, error);
    simulator->is_under_way = false;
    return has_exited ? simulator_end(simulator, error) : NULL;
}

GpnpuRun *gpnpu_simulator_run(GpnpuSimulator *simulator, const GpnpuTensor *const *inputs,
                              int input_count, const GpnpuRunOptions *options, GError **error) {
    return gpnpu_simulator_start(simulator, inputs, input_count, options, error)
               ? gpnpu_simulator_finish(simulator, error)
               : NULL;
}

void gpnpu_run_free(GpnpuRun *run) {
    if (!run)
        return;
    for (int i = 0; i < run->output_count; i++)
        gpnpu_tensor_free(run->outputs[i]);
    for (int i = 0; i < run->capture_count; i++) {
        g_free(run->captures[i].name);
        gpnpu_tensor_free(run->captures[i].tensor);
    }
    for (int i = 0; i < run->saturation_count; i++)
        g_free(run->saturations[i].tensor);
    g_free(run->saturations);
    g_free(run->outputs);
    g_free(run->captures);
    g_free(run->regions);
    g_free(run->spans);
    g_free(run->instructions);
    g_free(run->transfers);
    g_free(run);
}
