/* List scheduling for an in-order pipeline.
 *
 * Each instruction reads and writes resources: registers, the predicate, the bounds, the bus and
 * the two memories. Two that conflict keep their order. Among the instructions whose turn has come,
 * the scheduler takes the one that can issue first and, of those, the one with the longest chain
 * behind it. A new order is kept only where a model of the pipeline finds it faster. */
#include "compiler/code/reorder.h"

#include "isa/timing.h"

enum {
    WINDOW = 128, /* instructions that are scheduled together: the work is quadratic in it */
    REGISTER_BITS = 2 * ISA_REGISTERS,
};

typedef enum {
    STATE_PREDICATE = 1 << 0,
    STATE_BOUNDS = 1 << 1,
    STATE_BUS = 1 << 2,
    STATE_OCM = 1 << 3,
} State;

/* Bit n of a register mask is x[n], and bit 32 + n is v[n]. */
typedef struct {
    IsaInstruction instruction;
    IsaTiming timing;
    uint64_t reads, results, advances; /* `advances` are post-incremented, and ready at once */
    uint64_t accumulates;
    unsigned state_reads, state_writes;
    IsaOperand lrm; /* its one access, if any */
    bool writes_lrm;
} Effects;

typedef struct {
    int64_t now;
    int64_t ready[REGISTER_BITS], predicate_ready, bus_ready;
    uint64_t from_mac; /* registers whose latest writer was a MAC */
} Pipeline;

static uint64_t register_mask(const IsaOperand *operand, int count) {
    if (operand->kind == ISA_X)
        return operand->number ? UINT64_C(1) << operand->number : 0;
    if (operand->kind != ISA_V)
        return 0;
    return ((UINT64_C(1) << MIN(count, ISA_REGISTERS)) - 1) << (ISA_REGISTERS + operand->number);
}

static void add_operand(Effects *effects, const IsaInstruction *instruction,
                        const IsaOperand *operand) {
    bool written = operand == &instruction->d;
    uint64_t registers = register_mask(operand, isa_register_count(instruction, operand));
    *(written ? &effects->results : &effects->reads) |= registers;
    if (operand->kind == ISA_BUS) {
        effects->state_reads |= STATE_BUS | STATE_OCM;
        effects->state_writes |= STATE_BUS;
    } else if (operand->kind == ISA_LRM) {
        IsaOperand base = isa_x(operand->number);
        IsaOperand index = isa_v(operand->index);
        effects->reads |= register_mask(&base, 1);
        effects->reads |= operand->per_pe ? register_mask(&index, 1) : 0;
        effects->advances |= operand->post_increment ? register_mask(&base, 1) : 0;
        effects->lrm = *operand;
        effects->writes_lrm = written;
    }
}

static Effects effects_of(const GpnpuMachine *machine, const IsaInstruction *instruction) {
    Effects effects = {.instruction = *instruction, .timing = isa_timing(machine, instruction)};
    add_operand(&effects, instruction, &instruction->d);
    add_operand(&effects, instruction, &instruction->a);
    add_operand(&effects, instruction, &instruction->b);
    if (instruction->predicated) {
        effects.state_reads |= STATE_PREDICATE;
        effects.reads |= effects.results;
    }
    switch (instruction->opcode) {
    case ISA_VMAC: effects.accumulates = effects.results; break;
    case ISA_VPLT:
    case ISA_VPEQ: effects.state_writes |= STATE_PREDICATE; break;
    case ISA_VSEL:
    case ISA_VANY: effects.state_reads |= STATE_PREDICATE; break;
    case ISA_VBOUNDS: effects.state_writes |= STATE_BOUNDS; break;
    case ISA_VRQ:
    case ISA_VRQ_EVEN: effects.state_reads |= STATE_BOUNDS; break;
    case ISA_BUS_SEEK: effects.state_writes |= STATE_BUS; break;
    case ISA_SB:
    case ISA_SH:
    case ISA_SW: effects.state_writes |= STATE_OCM; break;
    default:
        if (instruction->opcode >= ISA_LB && instruction->opcode <= ISA_LHU)
            effects.state_reads |= STATE_OCM;
    }
    return effects;
}

static bool may_move(const Item *item) {
    IsaOpcode opcode = item->instruction.opcode;
    return item->kind == ITEM_INSTRUCTION &&
           (opcode == ISA_LUI || (opcode >= ISA_LB && opcode <= ISA_REMU) ||
            opcode >= ISA_BUS_SEEK);
}

/* Offsets from one base register can be compared: if it changes between the two accesses, that
 * dependence keeps them in order anyway. */
static bool lrm_conflicts(const Effects *first, const Effects *second) {
    const IsaOperand *one = &first->lrm;
    const IsaOperand *other = &second->lrm;
    if (one->kind != ISA_LRM || other->kind != ISA_LRM ||
        !(first->writes_lrm || second->writes_lrm))
        return false;
    if (one->number != other->number || one->per_pe || other->per_pe || one->post_increment ||
        other->post_increment)
        return true;
    return one->value < other->value + second->timing.lrm_bytes &&
           other->value < one->value + first->timing.lrm_bytes;
}

/* The cycles by which `second` must follow `first`, or 0 if their order is free. */
static int distance_cycles(const GpnpuMachine *machine, const Effects *first,
                           const Effects *second) {
    if (first->results & second->reads)
        return first->timing.latency_cycles;
    if (first->instruction.opcode == ISA_BUS_SEEK && (second->state_reads & STATE_BUS))
        return MAX(machine->bus_restart_cycles, 1);
    uint64_t first_writes = first->results | first->advances;
    uint64_t second_writes = second->results | second->advances;
    bool ordered = (first_writes & (second->reads | second_writes)) ||
                   (first->reads & second_writes) ||
                   (first->state_writes & (second->state_reads | second->state_writes)) ||
                   (first->state_reads & second->state_writes) || lrm_conflicts(first, second);
    return ordered ? first->timing.hold_cycles : 0;
}

static int64_t issue_cycle(const Pipeline *pipeline, const Effects *effects) {
    int64_t cycle = pipeline->now;
    uint64_t awaited = effects->reads | (effects->accumulates & ~pipeline->from_mac);
    for (; awaited; awaited &= awaited - 1)
        cycle = MAX(cycle, pipeline->ready[__builtin_ctzll(awaited)]);
    if (effects->state_reads & STATE_PREDICATE)
        cycle = MAX(cycle, pipeline->predicate_ready);
    if (effects->state_reads & STATE_BUS)
        cycle = MAX(cycle, pipeline->bus_ready);
    return cycle;
}

static void issue(const GpnpuMachine *machine, Pipeline *pipeline, const Effects *effects) {
    int64_t cycle = issue_cycle(pipeline, effects);
    for (uint64_t results = effects->results; results; results &= results - 1)
        pipeline->ready[__builtin_ctzll(results)] = cycle + effects->timing.latency_cycles;
    pipeline->from_mac &= ~effects->results;
    pipeline->from_mac |= isa_is_mac(effects->instruction.opcode) ? effects->results : 0;
    if (effects->state_writes & STATE_PREDICATE)
        pipeline->predicate_ready = cycle + effects->timing.latency_cycles;
    if (effects->instruction.opcode == ISA_BUS_SEEK)
        pipeline->bus_ready = cycle + machine->bus_restart_cycles;
    pipeline->now = cycle + effects->timing.hold_cycles;
}

/* Two turns, so that an order which only moves a stall to the top of its loop gains nothing. */
static int64_t two_turns_cycles(const GpnpuMachine *machine, const Effects *run, const int *order,
                                int count) {
    Pipeline pipeline = {0};
    for (int index = 0; index < 2 * count; index++)
        issue(machine, &pipeline, &run[order[index % count]]);
    return pipeline.now;
}

static void list_schedule(const GpnpuMachine *machine, const Effects *run, int count, int *order) {
    g_autofree bool *precedes = g_new0(bool, (size_t)count *(size_t)count);
    int waiting_for[WINDOW] = {0};
    int chain_cycles[WINDOW];
    for (int first = count - 1; first >= 0; first--) {
        chain_cycles[first] = run[first].timing.latency_cycles;
        for (int second = first + 1; second < count; second++) {
            int distance = distance_cycles(machine, &run[first], &run[second]);
            precedes[first * count + second] = distance > 0;
            waiting_for[second] += distance > 0;
            if (distance)
                chain_cycles[first] = MAX(chain_cycles[first], distance + chain_cycles[second]);
        }
    }
    Pipeline pipeline = {0};
    for (int placed = 0; placed < count; placed++) {
        int best = 0;
        int64_t best_cycle = INT64_MAX;
        for (int index = 0; index < count; index++) {
            if (waiting_for[index])
                continue;
            int64_t cycle = issue_cycle(&pipeline, &run[index]);
            if (cycle < best_cycle ||
                (cycle == best_cycle && chain_cycles[index] > chain_cycles[best])) {
                best = index;
                best_cycle = cycle;
            }
        }
        issue(machine, &pipeline, &run[best]);
        order[placed] = best;
        waiting_for[best] = -1;
        for (int second = best + 1; second < count; second++)
            waiting_for[second] -= precedes[best * count + second];
    }
}

static void reorder_run(const GpnpuMachine *machine, Item *items, int count) {
    g_autofree Effects *run = g_new0(Effects, (size_t)count);
    int order[WINDOW] = {0};
    int64_t busy_cycles = 0;
    for (int index = 0; index < count; index++) {
        run[index] = effects_of(machine, &items[index].instruction);
        order[index] = index;
        busy_cycles += run[index].timing.hold_cycles;
    }
    int64_t as_written = two_turns_cycles(machine, run, order, count);
    if (as_written == 2 * busy_cycles)
        return;
    list_schedule(machine, run, count, order);
    if (two_turns_cycles(machine, run, order, count) >= as_written)
        return;
    g_autofree Item *before = g_memdup2(items, (size_t)count * sizeof *items);
    for (int index = 0; index < count; index++)
        items[index] = before[order[index]];
}

void reorder_items(const GpnpuMachine *machine, GArray *items) {
    for (guint start = 0; start < items->len;) {
        Item *run = &g_array_index(items, Item, start);
        guint count = 0;
        while (count < WINDOW && start + count < items->len && may_move(&run[count]))
            count++;
        if (count > 1)
            reorder_run(machine, run, (int)count);
        start += MAX(count, 1);
    }
}

typedef struct {
    const GpnpuMachine *machine;
    const GArray *items;
    guint next;
    Pipeline pipeline;
} Estimate;

static int estimate_block(Estimate *estimate);

/* Times two turns, and takes the second for all the rest. Returns how deep the loops nest. */
static int estimate_loop(Estimate *estimate, int64_t count) {
    guint body = estimate->next;
    int64_t start = estimate->pipeline.now++;
    int depth = estimate_block(estimate) + 1;
    int64_t first_end = estimate->pipeline.now;
    estimate->next = body;
    estimate_block(estimate);
    int64_t turn_cycles = estimate->pipeline.now - first_end;
    int64_t end = count ? first_end + (count - 1) * turn_cycles : start;
    if (depth > ISA_LOOP_DEPTH)
        end += count * (estimate->machine->branch_cycles + 2);
    estimate->pipeline = (Pipeline){.now = end};
    return depth;
}

static int estimate_block(Estimate *estimate) {
    int depth = 0;
    while (estimate->next < estimate->items->len) {
        const Item *item = &g_array_index(estimate->items, Item, estimate->next++);
        int inner_depth = 0;
        if (item->kind == ITEM_END)
            break;
        if (item->kind == ITEM_INSTRUCTION) {
            Effects effects = effects_of(estimate->machine, &item->instruction);
            issue(estimate->machine, &estimate->pipeline, &effects);
        } else if (item->kind == ITEM_LOOP) {
            inner_depth = estimate_loop(estimate, item->number);
        } else if (item_opens_block(item)) {
            estimate->pipeline.now++;
            inner_depth = estimate_block(estimate);
        }
        depth = MAX(depth, inner_depth);
    }
    return depth;
}

int64_t reorder_estimate_cycles(const GpnpuMachine *machine, const GArray *items) {
    Estimate estimate = {.machine = machine, .items = items};
    estimate_block(&estimate);
    return estimate.pipeline.now;
}
