/* List scheduling for an in-order pipeline.
 *
 * Two instructions that conflict keep their order. Among those whose turn has come, the scheduler
 * takes the one that can issue first and, of those, the one with the longest chain behind it. A new
 * order is kept only where a model of the pipeline finds it faster. */
#include "compiler/codegen/reorder.h"

#include "compiler/tile/issue.h"

enum { WINDOW = 128 }; /* instructions that are scheduled together: the work is quadratic in it */

static bool may_move(const Item *item) {
    IsaOpcode opcode = item->instruction.opcode;
    return item->kind == ITEM_INSTRUCTION &&
           (opcode == ISA_LUI || (opcode >= ISA_LB && opcode <= ISA_REMU) ||
            opcode >= ISA_BUS_SEEK);
}

/* Offsets from one base register can be compared: if it changes between the two accesses, that
 * dependence keeps them in order anyway. Each of a body's buffers has a register of its own. */
static bool lrm_conflicts(const Effects *first, const Effects *second) {
    const IsaOperand *one = &first->lrm;
    const IsaOperand *other = &second->lrm;
    if (one->kind != ISA_LRM || other->kind != ISA_LRM ||
        !(first->writes_lrm || second->writes_lrm) || one->number != other->number)
        return false;
    if (one->per_pe || other->per_pe || one->post_increment || other->post_increment)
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

/* Two iterations, so that an order which only moves a stall to the top of its loop gains nothing.
 */
static int64_t two_iterations_cycles(const GpnpuMachine *machine, const Effects *run,
                                     const int *order, int count) {
    Scoreboard board = {0};
    for (int index = 0; index < 2 * count; index++)
        scoreboard_issue(machine, &board, &run[order[index % count]]);
    return board.now;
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
    Scoreboard board = {0};
    for (int placed = 0; placed < count; placed++) {
        int best = 0;
        int64_t best_cycle = INT64_MAX;
        for (int index = 0; index < count; index++) {
            if (waiting_for[index])
                continue;
            int64_t cycle = scoreboard_issue_cycle(&board, &run[index]);
            if (cycle < best_cycle ||
                (cycle == best_cycle && chain_cycles[index] > chain_cycles[best])) {
                best = index;
                best_cycle = cycle;
            }
        }
        scoreboard_issue(machine, &board, &run[best]);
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
    int64_t as_written = two_iterations_cycles(machine, run, order, count);
    if (as_written == 2 * busy_cycles)
        return;
    list_schedule(machine, run, count, order);
    if (two_iterations_cycles(machine, run, order, count) >= as_written)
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
