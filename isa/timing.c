/* The timing tables, as functions of the machine description. All of it is integer arithmetic, so
 * that every host counts the same cycles. */
#include "isa/timing.h"

#include "isa/integer.h"

#include <math.h>

enum { MAX_LANES = 64 };

__extension__ typedef unsigned __int128 Wide;

/* The bytes that `instruction` moves through its operands of one kind. */
static int operand_bytes(const IsaInstruction *instruction, IsaOperandKind kind) {
    if (kind == ISA_BUS && instruction->b.kind == ISA_BUS && instruction->opcode >= ISA_VRQ &&
        instruction->opcode < ISA_VBOUNDS)
        return sizeof(IsaRequantiser);
    const IsaOperand *operands[] = {&instruction->d, &instruction->a, &instruction->b};
    for (size_t i = 0; i < G_N_ELEMENTS(operands); i++)
        if (operands[i]->kind == kind)
            return MAX(instruction->count, 1) * gpnpu_type_bytes(operands[i]->type);
    return 0;
}

static int operand_cost(const GpnpuMachine *machine, const IsaOperand *operand) {
    return gpnpu_type_bytes(operand->type) == 2 ? machine->int16_operand_cost : 1;
}

static int iteration_cycles(const GpnpuMachine *machine, IsaOpcode opcode) {
    if (opcode == ISA_VSIN || opcode == ISA_VCOS)
        return machine->sine_cycles;
    return opcode == ISA_VLOG ? machine->log_cycles : machine->divide_cycles;
}

/* The time in the instruction's own unit, were the LRM port and the bus wide enough. */
static IsaTiming unit_timing(const GpnpuMachine *machine, const IsaInstruction *instruction) {
    IsaTiming timing = {.hold_cycles = 1, .latency_cycles = machine->alu_latency};
    switch (isa_table[instruction->opcode].timing_class) {
    case ISA_CLASS_MULTIPLY: timing.latency_cycles = machine->multiply_latency; break;
    case ISA_CLASS_DIVIDE:
        timing.hold_cycles = timing.latency_cycles = iteration_cycles(machine, instruction->opcode);
        break;
    case ISA_CLASS_MAC:
        timing.products = instruction->count * operand_cost(machine, &instruction->a) *
                          operand_cost(machine, &instruction->b);
        timing.hold_cycles = (int)divide_up(timing.products, machine->macs_per_pe);
        timing.latency_cycles = timing.hold_cycles - 1 + machine->mac_latency;
        timing.category = GPNPU_CATEGORY_MAC;
        break;
    case ISA_CLASS_LRM:
        timing.latency_cycles = machine->lrm_latency;
        timing.category = GPNPU_CATEGORY_DATA_ARRAY;
        break;
    case ISA_CLASS_NEIGHBOUR: timing.category = GPNPU_CATEGORY_DATA_ARRAY; break;
    case ISA_CLASS_SCALAR_ACCESS:
        timing.latency_cycles = machine->scalar_access_latency;
        if (isa_is_rv32im(instruction->opcode))
            timing.wait_category = GPNPU_CATEGORY_DATA_OCM;
        break;
    case ISA_CLASS_BRANCH:
        if (instruction->opcode == ISA_JAL || instruction->opcode == ISA_JALR)
            timing.hold_cycles = machine->branch_cycles;
        break;
    default: break;
    }
    return timing;
}

IsaTiming isa_timing(const GpnpuMachine *machine, const IsaInstruction *instruction) {
    IsaTiming timing = unit_timing(machine, instruction);
    timing.lrm_bytes = operand_bytes(instruction, ISA_LRM);
    timing.bus_bytes = operand_bytes(instruction, ISA_BUS);
    int port_cycles = (int)divide_up(timing.lrm_bytes, machine->lrm_port_width);
    int bus_cycles = (int)divide_up(timing.bus_bytes, machine->bus_width);
    int working_cycles = MAX(timing.hold_cycles, port_cycles);
    int hold_cycles = MAX(working_cycles, bus_cycles);
    timing.bus_wait_cycles = hold_cycles - working_cycles;
    timing.latency_cycles += hold_cycles - timing.hold_cycles;
    timing.hold_cycles = hold_cycles;
    return timing;
}

int64_t isa_array_dma_cycles(const GpnpuMachine *machine, int64_t lane_runs, int64_t run_bytes) {
    int64_t pieces = lane_runs * divide_up(run_bytes, machine->array_dma_piece_size);
    return machine->array_dma_start_cycles + pieces * machine->array_dma_piece_cycles;
}

int64_t isa_external_link_cycles(const GpnpuMachine *machine, IsaEngine engine, int64_t bytes,
                                 int sharers) {
    Wide bandwidth = (Wide)(engine == ISA_ENGINE_WRITE ? machine->ext_wr_bw : machine->ext_rd_bw);
    Wide clock_hz = (Wide)llround(machine->clock_freq_ghz * 1e9);
    return (int64_t)(((Wide)bytes * (Wide)sharers * clock_hz + bandwidth - 1) / bandwidth);
}

int64_t isa_external_dma_cycles(const GpnpuMachine *machine, IsaEngine engine, int64_t runs,
                                int64_t run_bytes, int sharers) {
    int64_t charged_bytes = run_bytes ? runs * MAX(run_bytes, machine->ext_min_run_size) : 0;
    return machine->ext_start_cycles +
           isa_external_link_cycles(machine, engine, charged_bytes, sharers);
}

/* Counts a run for each of `count` PEs from `address` on, and returns the most that any of their
 * lanes then has. */
static int64_t add_runs(const GpnpuMachine *machine, uint32_t address, int64_t count,
                        int64_t *lane_runs) {
    uint32_t columns = (uint32_t)machine->pe_cols, pe = address / ISA_LRM_PE_STRIDE;
    int64_t most = 0;
    for (uint32_t row = pe / columns, room = columns - pe % columns; count > 0; row++) {
        int64_t runs = lane_runs[row % MAX_LANES] += MIN(count, room);
        most = MAX(most, runs);
        count -= room;
        room = columns;
    }
    return most;
}

/* Counts the runs of the row that has most. A dimension that stays within one PE's LRM only
 * multiplies the count, so just the others are walked. */
static int64_t busiest_lane_runs(const GpnpuMachine *machine, uint32_t start,
                                 const uint32_t *counts, const int32_t *strides) {
    int64_t lowest = start % ISA_LRM_PE_STRIDE;
    int64_t highest = lowest;
    int64_t repeats = 1;
    uint32_t walked[ISA_DMA_OUTER_DIMENSIONS];
    bool separable = true;
    for (int i = 0; i < ISA_DMA_OUTER_DIMENSIONS; i++) {
        int64_t within_pe = (int16_t)strides[i];
        int64_t reach = within_pe * ((int64_t)counts[i] - 1);
        lowest += MIN(reach, 0);
        highest += MAX(reach, 0);
        separable = separable && lowest >= 0 && highest < ISA_LRM_PE_STRIDE;
    }
    for (int i = 0; i < ISA_DMA_OUTER_DIMENSIONS; i++) {
        bool stays = separable && strides[i] == (int16_t)strides[i];
        walked[i] = stays ? 1 : counts[i];
        repeats *= stays ? counts[i] : 1;
    }

    /* A dimension that goes from each PE to the next is taken a row of the array at a time. */
    int64_t neighbours = 1;
    for (int i = 0; i < ISA_DMA_OUTER_DIMENSIONS; i++)
        if (strides[i] == ISA_LRM_PE_STRIDE && neighbours == 1) {
            neighbours = walked[i];
            walked[i] = 1;
        }
    int64_t lane_runs[MAX_LANES] = {0};
    int64_t most = 0;
    for (uint32_t k = 0; k < walked[2]; k++)
        for (uint32_t j = 0; j < walked[1]; j++)
            for (uint32_t i = 0; i < walked[0]; i++) {
                uint32_t address = start + i * (uint32_t)strides[0] + j * (uint32_t)strides[1] +
                                   k * (uint32_t)strides[2];
                int64_t runs = add_runs(machine, address, neighbours, lane_runs);
                most = MAX(most, runs);
            }
    return most * repeats;
}

int64_t isa_transfer_cycles(const GpnpuMachine *machine, IsaEngine engine,
                            const IsaTransfer *transfer, int sharers) {
    const uint32_t *counts = transfer->counts;
    bool empty = !transfer->run_bytes || !counts[0] || !counts[1] || !counts[2];
    int64_t runs = empty ? 0 : (int64_t)counts[0] * counts[1] * counts[2];
    if (engine == ISA_ENGINE_READ || engine == ISA_ENGINE_WRITE)
        return isa_external_dma_cycles(machine, engine, runs, transfer->run_bytes, sharers);
    if (!empty)
        runs = engine == ISA_ENGINE_LOAD
                   ? busiest_lane_runs(machine, transfer->target, counts, transfer->target_strides)
                   : busiest_lane_runs(machine, transfer->source, counts, transfer->source_strides);
    return isa_array_dma_cycles(machine, runs, transfer->run_bytes);
}
