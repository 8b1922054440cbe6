/* Counting. The engines add only to an instruction's tally and to the core's running sum of each
 * kind of stall. A region gets its part of both when the core leaves it, and a trace or a record
 * gets its part as a difference across one instruction's turn. */
#include "sim/profile.h"

#include "isa/encode.h"
#include "sim/commit.h"
#include "sim/ports.h"

static const GpnpuCategory stall_categories[GPNPU_STALL_COUNT] = {
    [GPNPU_STALL_RESULT] = GPNPU_CATEGORY_COMPUTE,
    [GPNPU_STALL_BRANCH] = GPNPU_CATEGORY_COMPUTE,
    [GPNPU_STALL_SCALAR_LOAD] = GPNPU_CATEGORY_DATA_OCM,
    [GPNPU_STALL_BUS] = GPNPU_CATEGORY_DATA_OCM,
    [GPNPU_STALL_ARRAY_DMA] = GPNPU_CATEGORY_DATA_OCM,
    [GPNPU_STALL_EXTERNAL_DMA] = GPNPU_CATEGORY_DATA_EXTERNAL,
    [GPNPU_STALL_FETCH] = GPNPU_CATEGORY_DATA_EXTERNAL,
    [GPNPU_STALL_BARRIER] = GPNPU_CATEGORY_DATA_EXTERNAL,
};

/* Adds the stalls since `before`, a copy of the core's running sums, to a pair of arrays. */
static void add_stalls(const Core *core, const int64_t *before, int64_t *cycles,
                       int64_t *stall_cycles) {
    for (int cause = 0; cause < GPNPU_STALL_COUNT; cause++) {
        int64_t stalled = core->profile.stalls[cause] - before[cause];
        stall_cycles[cause] += stalled;
        cycles[stall_categories[cause]] += stalled;
    }
}

/* Adds the cycles for which an instruction holds the pipeline. */
static void add_holds(const IsaTiming *timing, int64_t executions, int64_t *cycles,
                      int64_t *stall_cycles) {
    cycles[timing->category] += executions * (timing->hold_cycles - timing->bus_wait_cycles);
    cycles[GPNPU_CATEGORY_DATA_OCM] += executions * timing->bus_wait_cycles;
    stall_cycles[GPNPU_STALL_BUS] += executions * timing->bus_wait_cycles;
}

static void add_tally(GpnpuCounters *counters, const Operation *operation, int pe_count) {
    const IsaInstruction *instruction = &operation->instruction;
    const IsaTiming *timing = &operation->timing;
    int64_t executions = operation->executions;
    add_holds(timing, executions, counters->cycles, counters->stall_cycles);
    counters->instructions += executions;
    counters->mix[operation->mix] += executions;
    if (operation->mix == GPNPU_MIX_MAC)
        counters->products += executions * pe_count * instruction->count;
    counters->narrow_products += executions * pe_count * timing->products;
    IsaClass timing_class = isa_table[instruction->opcode].timing_class;
    if (operation->mix == GPNPU_MIX_ALU &&
        (timing_class == ISA_CLASS_MULTIPLY || timing_class == ISA_CLASS_DIVIDE))
        counters->multiplier_cycles +=
            executions * pe_count * (timing->hold_cycles - timing->bus_wait_cycles);
    counters->bus_bytes += executions * timing->bus_bytes;
    counters->register_bytes += executions * operation->register_bytes;
    *(instruction->d.kind == ISA_LRM ? &counters->lrm_write_bytes : &counters->lrm_read_bytes) +=
        executions * pe_count * timing->lrm_bytes;
    counters->ocm_read_bytes += executions * (timing->bus_bytes + operation->ocm_read_bytes);
    counters->ocm_write_bytes += executions * operation->ocm_write_bytes;
}

static void settle_tallies(Simulator *simulator) {
    for (Operation *operation = simulator->tallied; operation;
         operation = operation->next_tallied) {
        add_tally(&simulator->tallied_region->counters, operation, simulator->pe_count);
        operation->executions = 0;
    }
    simulator->tallied = NULL;
}

void profile_resume(Core *core) {
    Simulator *simulator = core->simulator;
    if (simulator->tallied_region != core->profile.region)
        settle_tallies(simulator);
    simulator->tallied_region = core->profile.region;
}

/* Regions. */

static void enter_region(Core *core, int number) {
    Profile *profile = &core->profile;
    if (!profile->regions[number]) {
        profile->regions[number] = g_new0(GpnpuRegionProfile, 1);
        profile->regions[number]->core = core->number;
        profile->regions[number]->region = number;
    }
    profile->region = profile->regions[number];
    profile->entry_cycle = core->now;
    memcpy(profile->entry_stalls, profile->stalls, sizeof profile->stalls);
    profile->entry_misses = core->cache_misses;
    profile_resume(core);
}

static void leave_region(Core *core) {
    Profile *profile = &core->profile;
    GpnpuRegionProfile *region = profile->region;
    GpnpuCounters *counters = &region->counters;
    if (core->now == profile->entry_cycle)
        return;
    add_stalls(core, profile->entry_stalls, counters->cycles, counters->stall_cycles);
    counters->fetch_bytes +=
        (core->cache_misses - profile->entry_misses) * core->simulator->machine.icache_line_size;
    if (!region->end_cycle)
        region->start_cycle = profile->entry_cycle;
    region->end_cycle = core->now;
    GpnpuSpan span = {core->number, region->region, profile->entry_cycle, core->now};
    if (profile->spans->len < GPNPU_MAX_SPANS)
        g_array_append_val(profile->spans, span);
    ports_capture(core, region->region);
}

bool profile_begin_turn(Core *core, const Operation *operation) {
    Profile *profile = &core->profile;
    if (profile->turn_has_begun)
        return true;
    uint32_t region = (uint32_t)operation->instruction.immediate;
    if (operation->instruction.opcode == ISA_REGION &&
        region != (uint32_t)profile->region->region) {
        if (region >= (uint32_t)core->simulator->region_count)
            return core_fault(core, "the program file lists no region %u", region);
        leave_region(core);
        enter_region(core, (int)region);
    }
    profile->turn_has_begun = true;
    profile->turn_cycle = core->now;
    memcpy(profile->turn_stalls, profile->stalls, sizeof profile->stalls);
    return true;
}

/* Single instructions. */

static guint hash_instruction(const void *key) {
    const GpnpuInstructionProfile *record = key;
    return record->address / 4 + 31 * (guint)record->region;
}

/* By core, region and address. */
static int compare_instructions(const void *first_key, const void *second_key) {
    const GpnpuInstructionProfile *first = first_key;
    const GpnpuInstructionProfile *second = second_key;
    if (first->core != second->core)
        return first->core - second->core;
    if (first->region != second->region)
        return first->region - second->region;
    return (first->address > second->address) - (first->address < second->address);
}

static gboolean is_same_instruction(const void *first, const void *second) {
    return compare_instructions(first, second) == 0;
}

static void add_turn(const Core *core, const Operation *operation, int64_t *cycles,
                     int64_t *stall_cycles) {
    add_holds(&operation->timing, 1, cycles, stall_cycles);
    add_stalls(core, core->profile.turn_stalls, cycles, stall_cycles);
}

static GpnpuInstructionProfile *instruction_record(Core *core, uint32_t address) {
    Profile *profile = &core->profile;
    GpnpuInstructionProfile key = {
        .core = core->number, .region = profile->region->region, .address = address};
    GpnpuInstructionProfile *record = g_hash_table_lookup(profile->instructions, &key);
    if (!record) {
        record = g_memdup2(&key, sizeof key);
        g_hash_table_add(profile->instructions, record);
    }
    return record;
}

static void record_instruction(Core *core, const Operation *operation) {
    GpnpuInstructionProfile *record = instruction_record(core, operation->address);
    record->executions++;
    add_turn(core, operation, record->cycles, record->stall_cycles);
}

static bool is_traced(const Core *core) {
    const GpnpuRunOptions *options = &core->simulator->options;
    int64_t cycle = core->profile.turn_cycle;
    if (!options->trace || cycle < options->trace_from_cycle ||
        (options->trace_to_cycle && cycle >= options->trace_to_cycle))
        return false;
    const char *region = simulator_region_name(core->simulator, core->profile.region->region);
    return !options->trace_region || strcmp(options->trace_region, region) == 0;
}

static void trace_instruction(const Core *core, const Operation *operation) {
    const GpnpuRunOptions *options = &core->simulator->options;
    GpnpuTraceEvent event = {
        .core = core->number,
        .region = core->profile.region->region,
        .address = operation->address,
        .start_cycle = core->profile.turn_cycle,
        .cycles = core->now - core->profile.turn_cycle,
    };
    g_autofree char *text = isa_instruction_text(&operation->instruction);
    event.text = text;
    int64_t categories[GPNPU_CATEGORY_COUNT] = {0};
    add_turn(core, operation, categories, event.stall_cycles);
    options->trace(options->user, &event);
}

/* Only a taken branch's stall comes after the issue. */
static int64_t issue_cycle(const Core *core, const Operation *operation) {
    const Profile *profile = &core->profile;
    return core->now - operation->timing.hold_cycles -
           (profile->stalls[GPNPU_STALL_BRANCH] - profile->turn_stalls[GPNPU_STALL_BRANCH]);
}

void profile_end_turn(Core *core, const Operation *operation) {
    core->profile.turn_has_begun = false;
    core->simulator->instructions_left--;
    if (core->simulator->options.commit)
        commit_report(core, operation, issue_cycle(core, operation));
    if (core->simulator->options.record_instructions)
        record_instruction(core, operation);
    if (is_traced(core))
        trace_instruction(core, operation);
    if (core->exited)
        leave_region(core);
}

/* Transfers. */

void profile_transfer_queued(Core *core, Transfer *transfer) {
    GpnpuCounters *counters = &core->profile.region->counters;
    int64_t *read_bytes[] = {&counters->lrm_read_bytes, &counters->ocm_read_bytes,
                             &counters->external_read_bytes};
    int64_t *write_bytes[] = {&counters->lrm_write_bytes, &counters->ocm_write_bytes,
                              &counters->external_write_bytes};
    counters->dma_transfers[transfer->engine]++;
    counters->dma_bytes[transfer->engine] += transfer->bytes;
    *read_bytes[dma_source_space(transfer->engine)] += transfer->fill ? 0 : transfer->bytes;
    *write_bytes[dma_target_space(transfer->engine)] += transfer->bytes;

    GArray *records = core->profile.transfers;
    bool recorded = core->simulator->options.record_transfers && records->len < GPNPU_MAX_TRANSFERS;
    transfer->region = core->profile.region;
    transfer->record = recorded ? (int)records->len : -1;
    if (recorded)
        g_array_set_size(records, records->len + 1);
}

void profile_transfer_retired(Core *core, const Transfer *transfer) {
    const Job *job = &transfer->job;
    GpnpuCounters *counters = &transfer->region->counters;
    int64_t busy_cycles = job->end_cycle - job->start_cycle;
    counters->dma_busy_cycles[transfer->engine] += busy_cycles;
    counters->bank_wait_cycles += dma_is_external(transfer->engine)
                                      ? transfer->bank_wait_cycles
                                      : busy_cycles - transfer->unshared_cycles;
    if (transfer->record < 0)
        return;
    g_array_index(core->profile.transfers, GpnpuTransfer, transfer->record) = (GpnpuTransfer){
        .core = core->number,
        .region = transfer->region->region,
        .address = transfer->address,
        .engine = (GpnpuDmaEngine)transfer->engine,
        .fill = transfer->fill,
        .bytes = transfer->bytes,
        .issue_cycle = transfer->issue_cycle,
        .start_cycle = job->start_cycle,
        .end_cycle = job->end_cycle,
        .wait_cycles = transfer->wait_cycles,
    };
}

/* The start and end of a run. */

void profile_reset(Core *core) {
    profile_release(core);
    core->profile = (Profile){
        .regions = g_new0(GpnpuRegionProfile *, core->simulator->region_count),
        .spans = g_array_new(FALSE, FALSE, sizeof(GpnpuSpan)),
        .transfers = g_array_new(FALSE, FALSE, sizeof(GpnpuTransfer)),
        .instructions = g_hash_table_new_full(hash_instruction, is_same_instruction, g_free, NULL),
    };
    enter_region(core, 0);
}

void profile_release(Core *core) {
    Profile *profile = &core->profile;
    if (!profile->regions)
        return;
    settle_tallies(core->simulator);
    for (int region = 0; region < core->simulator->region_count; region++)
        g_free(profile->regions[region]);
    g_clear_pointer(&profile->regions, g_free);
    g_array_unref(profile->spans);
    g_array_unref(profile->transfers);
    g_hash_table_unref(profile->instructions);
}

/* GpnpuCounters is nothing but sums. */
static void add_counters(GpnpuCounters *total, const GpnpuCounters *part) {
    for (size_t i = 0; i < sizeof *total / sizeof(int64_t); i++)
        ((int64_t *)total)[i] += ((const int64_t *)part)[i];
}

static void append_instruction(void *record, G_GNUC_UNUSED void *value, void *records) {
    g_array_append_vals(records, record, 1);
}

/* Counts the time from a core's exit to the last core's as a wait of its exit instruction. */
static void add_idle_time(Core *core, int64_t end_cycle) {
    Profile *profile = &core->profile;
    GpnpuRegionProfile *region = profile->region;
    int64_t before[GPNPU_STALL_COUNT];
    memcpy(before, profile->stalls, sizeof before);
    profile_stall(core, GPNPU_STALL_BARRIER, end_cycle - core->now);
    add_stalls(core, before, region->counters.cycles, region->counters.stall_cycles);
    if (core->simulator->options.record_instructions) {
        GpnpuInstructionProfile *record = instruction_record(core, core->pc);
        add_stalls(core, before, record->cycles, record->stall_cycles);
    }
    GpnpuSpan *last = &g_array_index(profile->spans, GpnpuSpan, profile->spans->len - 1);
    if (last->end_cycle == core->now)
        last->end_cycle = end_cycle;
    region->end_cycle = core->now = end_cycle;
}

void profile_report(Simulator *simulator, GpnpuRun *run) {
    GArray *regions = g_array_new(FALSE, FALSE, sizeof(GpnpuRegionProfile));
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(GpnpuSpan));
    GArray *instructions = g_array_new(FALSE, FALSE, sizeof(GpnpuInstructionProfile));
    GArray *transfers = g_array_new(FALSE, FALSE, sizeof(GpnpuTransfer));
    settle_tallies(simulator);
    EACH_CORE (simulator, core) {
        const Profile *profile = &core->profile;
        add_idle_time(core, run->total_cycles);
        for (int number = 0; number < simulator->region_count; number++) {
            const GpnpuRegionProfile *region = profile->regions[number];
            if (!region || !region->end_cycle)
                continue;
            g_array_append_vals(regions, region, 1);
            add_counters(&run->counters, &region->counters);
        }
        g_array_append_vals(spans, profile->spans->data, profile->spans->len);
        g_array_append_vals(transfers, profile->transfers->data, profile->transfers->len);
        g_hash_table_foreach(profile->instructions, append_instruction, instructions);
    }
    g_array_sort(instructions, compare_instructions);
    run->region_count = (int)regions->len;
    run->regions = (void *)g_array_free(regions, FALSE);
    run->span_count = (int)spans->len;
    run->spans = (void *)g_array_free(spans, FALSE);
    run->instruction_count = instructions->len;
    run->instructions = (void *)g_array_free(instructions, FALSE);
    run->transfer_count = transfers->len;
    run->transfers = (void *)g_array_free(transfers, FALSE);
}
