/* Each instruction reads and writes resources: registers, the predicate, the bounds, the bus and
 * the two memories. */
#include "compiler/tile/issue.h"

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

Effects effects_of(const GpnpuMachine *machine, const IsaInstruction *instruction) {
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

int64_t scoreboard_issue_cycle(const Scoreboard *board, const Effects *effects) {
    int64_t cycle = board->now;
    uint64_t awaited = effects->reads | (effects->accumulates & ~board->from_mac);
    for (; awaited; awaited &= awaited - 1)
        cycle = MAX(cycle, board->ready[__builtin_ctzll(awaited)]);
    if (effects->state_reads & STATE_PREDICATE)
        cycle = MAX(cycle, board->predicate_ready);
    if (effects->state_reads & STATE_BUS)
        cycle = MAX(cycle, board->bus_ready);
    if (effects->lrm.per_pe)
        cycle =
            MAX(cycle, MAX(board->lrm_ready, board->ready[ISA_REGISTERS + effects->lrm.index] + 1));
    return cycle;
}

void scoreboard_issue(const GpnpuMachine *machine, Scoreboard *board, const Effects *effects) {
    int64_t cycle = scoreboard_issue_cycle(board, effects);
    for (uint64_t results = effects->results; results; results &= results - 1)
        board->ready[__builtin_ctzll(results)] = cycle + effects->timing.latency_cycles;
    board->from_mac &= ~effects->results;
    board->from_mac |= isa_is_mac(effects->instruction.opcode) ? effects->results : 0;
    if (effects->state_writes & STATE_PREDICATE)
        board->predicate_ready = cycle + effects->timing.latency_cycles;
    if (effects->instruction.opcode == ISA_BUS_SEEK)
        board->bus_ready = cycle + machine->bus_restart_cycles;
    if (effects->writes_lrm)
        board->lrm_ready = MAX(board->lrm_ready, cycle + effects->timing.latency_cycles);
    board->now = cycle + effects->timing.hold_cycles;
}
