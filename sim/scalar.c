/* What the control core's instructions do: RV32IM, hardware loops, host calls and DMA commands.
 * Waiting is the engines' business, so by the time a wait or a barrier gets here, it is over. */
#include "sim/code.h"
#include "sim/dma.h"
#include "sim/guard.h"

static uint32_t rs1(const Core *core, const Operation *operation) {
    return core->x[operation->instruction.a.number];
}

static uint32_t rs2(const Core *core, const Operation *operation) {
    return core->x[operation->instruction.b.number];
}

static uint32_t immediate(const Operation *operation) {
    return (uint32_t)operation->instruction.immediate;
}

static Outcome set_rd(Core *core, const Operation *operation, uint32_t value) {
    core_set_x(core, operation->instruction.d.number, value);
    return OUTCOME_NEXT;
}

/* Division is done in 64 bits, where the one overflow gives what RISC-V asks for. */
static uint32_t calculate(IsaOpcode opcode, uint32_t a, uint32_t b) {
    int64_t signed_a = (int32_t)a;
    int64_t signed_b = (int32_t)b;
    switch (opcode) {
    case ISA_SUB: return a - b;
    case ISA_SLLI:
    case ISA_SLL: return a << b % 32;
    case ISA_SRLI:
    case ISA_SRL: return a >> b % 32;
    case ISA_SRAI:
    case ISA_SRA: return (uint32_t)(signed_a >> b % 32);
    case ISA_SLTI:
    case ISA_SLT: return signed_a < signed_b;
    case ISA_SLTIU:
    case ISA_SLTU: return a < b;
    case ISA_XORI:
    case ISA_XOR: return a ^ b;
    case ISA_ORI:
    case ISA_OR: return a | b;
    case ISA_ANDI:
    case ISA_AND: return a & b;
    case ISA_MUL: return a * b;
    case ISA_MULH: return (uint32_t)(signed_a * signed_b >> 32);
    case ISA_MULHSU: return (uint32_t)(signed_a * b >> 32);
    case ISA_MULHU: return (uint32_t)((uint64_t)a * b >> 32);
    case ISA_DIV: return b ? (uint32_t)(signed_a / signed_b) : UINT32_MAX;
    case ISA_DIVU: return b ? a / b : UINT32_MAX;
    case ISA_REM: return b ? (uint32_t)(signed_a % signed_b) : a;
    case ISA_REMU: return b ? a % b : a;
    default: return a + b;
    }
}

static Outcome calculate_registers(Core *core, const Operation *operation) {
    IsaOpcode opcode = operation->instruction.opcode;
    return set_rd(core, operation, calculate(opcode, rs1(core, operation), rs2(core, operation)));
}

static Outcome calculate_immediate(Core *core, const Operation *operation) {
    IsaOpcode opcode = operation->instruction.opcode;
    return set_rd(core, operation, calculate(opcode, rs1(core, operation), immediate(operation)));
}

/* Also lui, whose rs1 is x0. */
static Outcome add_immediate(Core *core, const Operation *operation) {
    return set_rd(core, operation, rs1(core, operation) + immediate(operation));
}

static Outcome add_to_pc(Core *core, const Operation *operation) {
    return set_rd(core, operation, operation->address + immediate(operation));
}

static Outcome go_to(Core *core, uint32_t target) {
    const GpnpuProgram *program = core->simulator->program;
    GHashTable *stops = core->simulator->watcher.stops;
    if ((target - program->code_address >= program->code->len || target % 4) &&
        !(stops && g_hash_table_contains(stops, GUINT_TO_POINTER(target))))
        return core_fault(core, "there is no instruction at its target, 0x%08x", target);
    core->jump_target = target;
    return OUTCOME_JUMP;
}

static Outcome jump(Core *core, const Operation *operation) {
    uint32_t base =
        operation->instruction.opcode == ISA_JAL ? operation->address : rs1(core, operation);
    Outcome outcome = go_to(core, (base + immediate(operation)) & ~1U);
    if (outcome != OUTCOME_FAULT)
        set_rd(core, operation, operation->address + operation->size);
    return outcome;
}

static bool condition_holds(IsaOpcode opcode, uint32_t a, uint32_t b) {
    switch (opcode) {
    case ISA_BEQ: return a == b;
    case ISA_BNE: return a != b;
    case ISA_BLT: return (int32_t)a < (int32_t)b;
    case ISA_BGE: return (int32_t)a >= (int32_t)b;
    case ISA_BLTU: return a < b;
    default: return a >= b;
    }
}

static Outcome branch(Core *core, const Operation *operation) {
    if (!condition_holds(operation->instruction.opcode, rs1(core, operation), rs2(core, operation)))
        return OUTCOME_NEXT;
    return go_to(core, operation->address + immediate(operation));
}

GpnpuType scalar_accessed_type(IsaOpcode opcode) {
    switch (opcode) {
    case ISA_LB:
    case ISA_SB: return GPNPU_I8;
    case ISA_LBU: return GPNPU_U8;
    case ISA_LH:
    case ISA_SH: return GPNPU_I16;
    case ISA_LHU: return GPNPU_U16;
    default: return GPNPU_I32;
    }
}

uint32_t scalar_address(const Core *core, const Operation *operation) {
    return rs1(core, operation) + immediate(operation);
}

static Outcome load(Core *core, const Operation *operation) {
    GpnpuType type = scalar_accessed_type(operation->instruction.opcode);
    uint32_t address = scalar_address(core, operation);
    if (!guard_ocm(core, OCM_SCALAR_READ, address, gpnpu_type_bytes(type)))
        return OUTCOME_FAULT;
    return set_rd(core, operation, isa_load_element(memory_at(&core->ocm, address), type));
}

static Outcome store(Core *core, const Operation *operation) {
    GpnpuType type = scalar_accessed_type(operation->instruction.opcode);
    uint32_t address = scalar_address(core, operation);
    if (!guard_ocm(core, OCM_SCALAR_WRITE, address, gpnpu_type_bytes(type)))
        return OUTCOME_FAULT;
    isa_store_element(memory_to_write(&core->ocm, address, gpnpu_type_bytes(type)), type,
                      (int32_t)rs2(core, operation));
    guard_note_stored(core, address, gpnpu_type_bytes(type));
    return OUTCOME_NEXT;
}

bool scalar_exits(const Core *core, const Operation *operation) {
    return operation->instruction.opcode == ISA_ECALL && core->x[ISA_A7] == ISA_CALL_EXIT;
}

static Outcome print(Core *core, uint32_t address, uint32_t length) {
    const GpnpuRunOptions *options = &core->simulator->options;
    if (length > GPNPU_MAX_PRINT_BYTES)
        return core_fault(core, "it prints %u bytes, and the most at once is %d", length,
                          GPNPU_MAX_PRINT_BYTES);
    if (length && !guard_ocm(core, OCM_SCALAR_READ, address, (int)length))
        return OUTCOME_FAULT;
    if (length && options->print)
        options->print(options->user, (const char *)memory_at(&core->ocm, address), length);
    return OUTCOME_NEXT;
}

static Outcome call_host(Core *core, const Operation *operation) {
    if (scalar_exits(core, operation)) {
        core->exit_status = (int32_t)core->x[ISA_A0];
        return OUTCOME_EXIT;
    }
    if (core->x[ISA_A7] == ISA_CALL_PRINT)
        return print(core, core->x[ISA_A1], core->x[ISA_A2]);
    return core_fault(core, "a7 is %u, and the host's only calls are %d (print) and %d (exit)",
                      core->x[ISA_A7], ISA_CALL_PRINT, ISA_CALL_EXIT);
}

static Outcome trap(Core *core, G_GNUC_UNUSED const Operation *operation) {
    bool is_debugged = core->simulator->watcher.pauses;
    return is_debugged ? OUTCOME_NEXT : core_fault(core, "the program stopped itself");
}

static Outcome start_loop(Core *core, const Operation *operation) {
    int32_t repeats = isa_add((int32_t)rs1(core, operation), operation->instruction.count);
    uint32_t start = operation->address + operation->size;
    uint32_t end = start + immediate(operation);
    if (repeats < 0)
        return core_fault(core, "its count is %d", repeats);
    if (repeats == 0 || end == start) {
        core->jump_target = end;
        return OUTCOME_JUMP;
    }
    if (core->loop_depth == ISA_LOOP_DEPTH)
        return core_fault(core, "%d hardware loops are running already", ISA_LOOP_DEPTH);
    core->loops[++core->loop_depth] = (Loop){start, end, (uint32_t)repeats};
    return OUTCOME_NEXT;
}

static Outcome read_core_number(Core *core, const Operation *operation) {
    return set_rd(core, operation, (uint32_t)core->number);
}

static Outcome set_dma_field(Core *core, const Operation *operation) {
    const IsaInstruction *instruction = &operation->instruction;
    core->engines[instruction->count].fields[instruction->shift] =
        rs1(core, operation) + immediate(operation);
    return OUTCOME_NEXT;
}

static Outcome start_transfer(Core *core, const Operation *operation) {
    const IsaInstruction *instruction = &operation->instruction;
    return dma_queue(core, (IsaEngine)instruction->count, instruction->opcode == ISA_DMA_FILL,
                     rs1(core, operation), rs2(core, operation))
               ? OUTCOME_TRANSFER
               : OUTCOME_FAULT;
}

static Outcome seek(Core *core, const Operation *operation) {
    core->bus_left_address = core->bus_address;
    core->bus_address = rs1(core, operation) + immediate(operation);
    core->bus_limit = UINT32_MAX;
    return OUTCOME_SEEK;
}

static Outcome do_nothing(G_GNUC_UNUSED Core *core, G_GNUC_UNUSED const Operation *operation) {
    return OUTCOME_NEXT;
}

Execute scalar_executor(IsaOpcode opcode) {
    if (opcode >= ISA_BEQ && opcode <= ISA_BGEU)
        return branch;
    if (opcode >= ISA_LB && opcode <= ISA_LHU)
        return load;
    if (opcode >= ISA_SB && opcode <= ISA_SW)
        return store;
    if (opcode >= ISA_SLTI && opcode <= ISA_SRAI)
        return calculate_immediate;
    if (opcode >= ISA_ADD && opcode <= ISA_REMU)
        return calculate_registers;
    switch (opcode) {
    case ISA_LUI:
    case ISA_ADDI: return add_immediate;
    case ISA_AUIPC: return add_to_pc;
    case ISA_JAL:
    case ISA_JALR: return jump;
    case ISA_EBREAK: return trap;
    case ISA_ECALL: return call_host;
    case ISA_LOOP: return start_loop;
    case ISA_CORE: return read_core_number;
    case ISA_DMA_SET: return set_dma_field;
    case ISA_DMA_START:
    case ISA_DMA_FILL: return start_transfer;
    case ISA_BUS_SEEK: return seek;
    default: return do_nothing; /* fence, region, barrier, dma.wait */
    }
}
