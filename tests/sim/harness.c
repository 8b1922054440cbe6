/* Runs every test program on both engines, so that each test also holds them to each other. */
#include "tests/sim/harness.h"

#include <gpnpu/assembly.h>

void trial_free(Trial *trial) {
    gpnpu_run_free(trial->run);
    gpnpu_run_free(trial->stepped);
    gpnpu_simulator_free(trial->simulator);
    gpnpu_program_free(trial->program);
    g_clear_error(&trial->error);
    g_free(trial);
}

GpnpuMachine machine_with(const char *settings) {
    g_autoptr(GError) error = NULL;
    GpnpuMachine machine = gpnpu_machine_default();
    g_auto(GStrv) assignments = g_strsplit(settings, " ", 0);
    for (char **assignment = assignments; *assignment && !error; assignment++)
        gpnpu_machine_assign(&machine, *assignment, &error);
    ck_assert_no_error(error);
    return machine;
}

GpnpuProgram *assemble(const char *settings, const char *source) {
    g_autoptr(GError) error = NULL;
    GpnpuMachine machine = machine_with(settings);
    g_autofree char *text = g_strdelimit(g_strdup(source), ";", '\n');
    GpnpuProgram *program = gpnpu_assemble(text, strlen(text), "test.s", &machine, &error);
    ck_assert_msg(program, "%s in: %.500s", error ? error->message : "", source);
    return program;
}

static void assert_same_bytes(const char *what, const void *fast, const void *stepped,
                              size_t size) {
    if (!size || memcmp(fast, stepped, size) == 0)
        return;
    size_t place = 0;
    while (((const char *)fast)[place] == ((const char *)stepped)[place])
        place++;
    ck_abort_msg("the engines differ in %s, at byte %zu of %zu", what, place, size);
}

static void assert_same_state(const Simulator *fast, const Simulator *stepped) {
    assert_same_bytes("external memory", fast->external.bytes, stepped->external.bytes,
                      fast->external.size);
    EACH_CORE (fast, core) {
        const Core *other = &stepped->cores[core->number];
        assert_same_bytes("scalar registers", core->x, other->x, sizeof core->x);
        assert_same_bytes("the array", core->array.bytes, other->array.bytes, core->array.size);
        assert_same_bytes("OCM", core->ocm.bytes, other->ocm.bytes, core->ocm.size);
    }
}

#define ASSERT_SAME_LIST(items, count)                                                             \
    ck_assert_int_eq(fast->count, stepped->count);                                                 \
    assert_same_bytes(#items, fast->items, stepped->items, fast->count * sizeof *fast->items)

static void assert_same_run(const GpnpuRun *fast, const GpnpuRun *stepped) {
    ck_assert_int_eq(fast->total_cycles, stepped->total_cycles);
    ck_assert_int_eq(fast->exit_status, stepped->exit_status);
    ASSERT_SAME_LIST(regions, region_count);
    ASSERT_SAME_LIST(spans, span_count);
    ck_assert_int_eq(fast->transfer_count, stepped->transfer_count);
    for (int i = 0; i < fast->transfer_count; i++)
        assert_same_bytes("transfers", &fast->transfers[i].bytes, &stepped->transfers[i].bytes,
                          sizeof(GpnpuTransfer) - offsetof(GpnpuTransfer, bytes));
    ck_assert_int_eq(fast->instruction_count, stepped->instruction_count);
    for (int i = 0; i < fast->instruction_count; i++)
        assert_same_bytes(
            "instructions", &fast->instructions[i].executions, &stepped->instructions[i].executions,
            sizeof(GpnpuInstructionProfile) - offsetof(GpnpuInstructionProfile, executions));
    ck_assert_int_eq(fast->capture_count, stepped->capture_count);
    for (int i = 0; i < fast->capture_count; i++)
        assert_same_bytes("captures", fast->captures[i].tensor->data,
                          stepped->captures[i].tensor->data,
                          gpnpu_shape_elements(&fast->captures[i].tensor->shape) * sizeof(float));
}

/* Every cycle of each core is in exactly one category of one region. */
static void assert_cycles_add_up(const Trial *trial, const GpnpuRun *run) {
    EACH_CORE (trial->simulator, core) {
        int64_t cycles = 0;
        for (int i = 0; i < run->region_count; i++)
            if (run->regions[i].core == core->number)
                cycles += gpnpu_counters_total_cycles(&run->regions[i].counters);
        ck_assert_int_eq(cycles, run->total_cycles);
    }
}

/* The fast engine's estimate of conflicts is right wherever nothing meets a transfer. */
static bool estimate_is_right(const Trial *trial) {
    const GpnpuRun *fast = trial->run, *stepped = trial->stepped;
    if (fast->transfer_count != stepped->transfer_count ||
        fast->counters.bank_wait_cycles != stepped->counters.bank_wait_cycles)
        return false;
    for (int64_t i = 0; i < fast->transfer_count; i++)
        if (fast->transfers[i].end_cycle != stepped->transfers[i].end_cycle)
            return false;
    return true;
}

/* Returns false where the engines' times differ, as they may with real banks. */
static bool run_both(Trial *trial, const GpnpuMachine *machine, const GpnpuTensor *const *inputs,
                     int input_count, GpnpuRunOptions options) {
    trial->simulator = gpnpu_simulator_new(trial->program, machine, &trial->error);
    ck_assert_no_error(trial->error);
    trial->run =
        gpnpu_simulator_run(trial->simulator, inputs, input_count, &options, &trial->error);

    options.engine = GPNPU_ENGINE_STEPPING;
    options.backend = GPNPU_BACKEND_PLAIN;
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuSimulator) oracle = gpnpu_simulator_new(trial->program, machine, NULL);
    trial->stepped = gpnpu_simulator_run(oracle, inputs, input_count, &options, &error);
    ck_assert_msg(!trial->run == !trial->stepped, "only one engine says: %s",
                  error ? error->message : trial->error->message);
    if (error) {
        /* Which of several cores is found out first, and how soon the limit, may differ. */
        if (oracle->core_count > 1 || strstr(error->message, "cycle limit"))
            return true;
        if (!machine->ocm_banks)
            ck_assert_str_eq(trial->error->message, error->message);
        return strcmp(trial->error->message, error->message) == 0;
    }
    assert_same_state(trial->simulator, oracle);
    assert_cycles_add_up(trial, trial->run);
    assert_cycles_add_up(trial, trial->stepped);
    if (machine->ocm_banks && !estimate_is_right(trial))
        return false;
    assert_same_run(trial->run, trial->stepped);
    return true;
}

Trial *trial_of_program(GpnpuProgram *program, const GpnpuTensor *const *inputs, int input_count,
                        const GpnpuRunOptions *options) {
    GpnpuRunOptions own = options ? *options : (GpnpuRunOptions){0};
    own.record_transfers = true;
    Trial *trial = g_new0(Trial, 1);
    trial->program = program;
    if (run_both(trial, &program->machine, inputs, input_count, own))
        return trial;
    GpnpuMachine machine = program->machine;
    machine.ocm_banks = 0;
    g_autoptr(Trial) ideal = g_new0(Trial, 1);
    ideal->program = program;
    run_both(ideal, &machine, inputs, input_count, own);
    ideal->program = NULL;
    return trial;
}

Trial *trial_run(const char *settings, const char *source) {
    g_autofree char *whole = g_strconcat(source, "\n.text" EXIT, NULL);
    Trial *trial = trial_of_program(assemble(settings, whole), NULL, 0, NULL);
    ck_assert_no_error(trial->error);
    return trial;
}

const GpnpuRegionProfile *trial_region(const Trial *trial, int core, const char *name) {
    for (int i = 0; i < trial->run->region_count; i++) {
        const GpnpuRegionProfile *region = &trial->run->regions[i];
        if (region->core == core &&
            strcmp(gpnpu_program_region(trial->program, region->region)->name, name) == 0)
            return region;
    }
    ck_abort_msg("core %d was never in region %s", core, name);
    return NULL;
}

int32_t trial_v(const Trial *trial, int number, int pe) {
    return core_tile(trial->simulator->cores, pe)->v[number].lane[pe % LANES];
}

int32_t random_word(GRand *random) {
    static const int32_t extremes[] = {0,           1,          -1,          INT32_MAX,
                                       INT32_MIN,   0x7f7f7f7f, -0x7f7f7f80, 0x7fff7fff,
                                       -0x7fff8000, 1 << 30,    -(1 << 30),  32};
    int32_t word = (int32_t)g_rand_int(random);
    switch (g_rand_int_range(random, 0, 4)) {
    case 0: return extremes[g_rand_int_range(random, 0, G_N_ELEMENTS(extremes))];
    case 1: return word >> g_rand_int_range(random, 0, 32);
    default: return word;
    }
}
