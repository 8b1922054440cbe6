/* Decodes each instruction once into an Operation: the function that executes it, the registers
 * that it waits for and writes, and its timing. Code cannot be written, so these last as long as
 * the simulator. */
#include "sim/code.h"

#include "isa/encode.h"
#include "sim/saturation.h"

enum { BLOCK_OPERATIONS = 256 };

static uint64_t x_slot(int number) {
    return number ? UINT64_C(1) << number : 0;
}

static uint64_t v_slots(int first, int count) {
    return ((UINT64_C(1) << count) - 1) << (SLOT_V0 + first);
}

/* Counts one use of each register in `slots`, and returns them. */
static uint64_t use(Operation *operation, uint64_t slots, int pe_count) {
    operation->register_bytes += 4 * (__builtin_popcount((uint32_t)slots) +
                                      pe_count * __builtin_popcountll(slots >> SLOT_V0));
    return slots;
}

static void note_operand(Operation *operation, const IsaOperand *operand, int pe_count) {
    const IsaInstruction *instruction = &operation->instruction;
    uint64_t *slots = operand == &instruction->d ? &operation->writes : &operation->reads;
    if (operand->kind == ISA_X) {
        *slots |= use(operation, x_slot(operand->number), pe_count);
    } else if (operand->kind == ISA_V) {
        *slots |= use(operation, v_slots(operand->number, isa_register_count(instruction, operand)),
                      pe_count);
    } else if (operand->kind == ISA_LRM) {
        uint64_t index = operand->per_pe ? v_slots(operand->index, 1) : 0;
        operation->reads |= use(operation, x_slot(operand->number) | index, pe_count);
        operation->early_reads = index;
        operation->lrm.is_read = operand != &instruction->d;
        operation->lrm.is_per_pe = operand->per_pe;
        operation->lrm.base = operand->number;
        operation->lrm.offset = operand->post_increment ? 0 : operand->value;
        operation->lrm.step = operand->post_increment && operand->number ? operand->value : 0;
    }
}

static void note_registers(Operation *operation, int pe_count) {
    const IsaInstruction *instruction = &operation->instruction;
    const uint64_t predicate = UINT64_C(1) << SLOT_PREDICATE;
    IsaOpcode opcode = instruction->opcode;
    note_operand(operation, &instruction->d, pe_count);
    note_operand(operation, &instruction->a, pe_count);
    note_operand(operation, &instruction->b, pe_count);
    if (opcode == ISA_VPLT || opcode == ISA_VPEQ)
        operation->writes |= predicate;
    if (opcode == ISA_VSEL || opcode == ISA_VANY)
        operation->reads |= predicate;
    /* The PEs that do not write keep the old value, so that must have arrived. */
    if (instruction->predicated)
        operation->reads |= predicate | operation->writes;
    if (opcode == ISA_VMAC)
        operation->accumulates = use(operation, operation->writes, pe_count);
    if (opcode == ISA_LOOP)
        operation->early_reads = operation->reads;
    if (opcode == ISA_ECALL)
        operation->reads |= x_slot(ISA_A0) | x_slot(ISA_A1) | x_slot(ISA_A2) | x_slot(ISA_A7);
}

static GpnpuMix mix_of(IsaOpcode opcode) {
    IsaClass timing_class = isa_table[opcode].timing_class;
    if (isa_is_mac(opcode))
        return GPNPU_MIX_MAC;
    if (timing_class == ISA_CLASS_LRM)
        return GPNPU_MIX_LRM;
    if (timing_class == ISA_CLASS_NEIGHBOUR)
        return GPNPU_MIX_NEIGHBOUR;
    if (opcode > ISA_BUS_SEEK)
        return GPNPU_MIX_ALU;
    if (opcode >= ISA_DMA_SET)
        return GPNPU_MIX_DMA;
    return timing_class == ISA_CLASS_BRANCH || opcode >= ISA_FENCE ? GPNPU_MIX_CONTROL
                                                                   : GPNPU_MIX_SCALAR;
}

static bool is_ordinary(IsaOpcode opcode) {
    switch (opcode) {
    case ISA_ECALL:
    case ISA_REGION:
    case ISA_BARRIER:
    case ISA_DMA_START:
    case ISA_DMA_FILL:
    case ISA_DMA_WAIT: return false;
    default: return true;
    }
}

/* Operations that run one after the other mostly lie together, which suits the host's cache. */
static Operation *new_operation(Simulator *simulator) {
    GPtrArray *blocks = simulator->operation_blocks;
    int place = simulator->operation_count % BLOCK_OPERATIONS;
    if (place == 0) {
        void *block = simulator_allocate(simulator, BLOCK_OPERATIONS * sizeof(Operation),
                                         "more of the program's decoded code");
        if (!block)
            return NULL;
        g_ptr_array_add(blocks, block);
    }
    simulator->operation_count++;
    return (Operation *)g_ptr_array_index(blocks, blocks->len - 1) + place;
}

static Operation *decode(Core *core, const uint8_t *bytes, size_t available) {
    Simulator *simulator = core->simulator;
    IsaInstruction instruction;
    int size = isa_decode(bytes, available, &instruction);
    if (!size) {
        core_fault(core, "illegal instruction");
        return NULL;
    }
    IsaOpcode opcode = instruction.opcode;
    Operation *operation = new_operation(simulator);
    if (!operation)
        return NULL;
    *operation = (Operation){
        .execute = opcode >= ISA_VMAC ? array_executor(&instruction) : scalar_executor(opcode),
        .address = core->pc,
        .size = (uint32_t)size,
        .is_ordinary = is_ordinary(opcode),
        .timing = isa_timing(&simulator->machine, &instruction),
        .instruction = instruction,
        .mix = mix_of(opcode),
    };
    /* The engines count a jump's lost cycles as they do a taken branch's. */
    if (isa_table[opcode].timing_class == ISA_CLASS_BRANCH)
        operation->timing.hold_cycles = 1;
    note_registers(operation, simulator->pe_count);
    array_watch(operation, saturation_watched(simulator, operation->address));
    if (opcode >= ISA_LB && opcode <= ISA_SW)
        *(opcode >= ISA_SB ? &operation->ocm_write_bytes : &operation->ocm_read_bytes) =
            gpnpu_type_bytes(scalar_accessed_type(opcode));
    if (operation->timing.latency_cycles > operation->timing.hold_cycles) {
        operation->late_writes = operation->writes;
        operation->lrm.is_written_late = instruction.d.kind == ISA_LRM;
    }
    return operation;
}

Operation *code_operation(Core *core) {
    const GpnpuProgram *program = core->simulator->program;
    uint32_t offset = core->pc - program->code_address;
    if (offset >= program->code->len || offset % 4) {
        core_fault(core, "there is no instruction at this address");
        return NULL;
    }
    Operation **known = &core->simulator->operations[offset / 4];
    if (!*known)
        *known = decode(core, program->code->data + offset, program->code->len - offset);
    return *known;
}

/* Makes `line` the last used of its set, in place of the longest unused if it was not there. */
static bool cache_hits(Core *core, uint32_t line) {
    const GpnpuMachine *machine = &core->simulator->machine;
    uint32_t set_count = machine->icache_size / machine->icache_line_size / machine->icache_ways;
    uint32_t *ways = &core->cache_lines[(size_t)(line % set_count) * machine->icache_ways];
    int way = 0;
    while (way + 1 < machine->icache_ways && ways[way] != line)
        way++;
    bool hit = ways[way] == line;
    for (; way > 0; way--)
        ways[way] = ways[way - 1];
    ways[0] = line;
    return hit;
}

bool code_misses(Core *core, const Operation *operation) {
    uint32_t line_bytes = (uint32_t)core->simulator->machine.icache_line_size;
    uint32_t first = operation->address / line_bytes;
    uint32_t last = (operation->address + operation->size - 1) / line_bytes;
    while (first + core->lines_fetched <= last)
        if (!cache_hits(core, first + core->lines_fetched++)) {
            core->cache_misses++;
            return true;
        }
    return false;
}
