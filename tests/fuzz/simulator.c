/* The simulator on random instruction streams. The first byte picks a small machine. Of the rest,
 * whatever decodes becomes the program, after a start that puts useful addresses into registers.
 * With ideal banks, the fast engine and the stepping one must both fault, or count the same. */
#include "tests/fuzz/fuzz.h"

#include "isa/encode.h"

#include <gpnpu/sim.h>
#include <string.h>

enum { CYCLE_LIMIT = 20000, EXTERNAL_BYTES = 1 << 16, A7 = 17, EXIT_CALL = 93 };

static void append(GpnpuProgram *program, IsaInstruction instruction) {
    uint8_t bytes[ISA_MAX_INSTRUCTION_BYTES];
    g_byte_array_append(program->code, bytes, (guint)isa_encode(&instruction, bytes));
}

static GpnpuProgram *make_program(const uint8_t *data, size_t size) {
    GpnpuMachine machine = gpnpu_machine_default();
    machine.pe_rows = 4;
    machine.pe_cols = 4 + (data[0] & 3);
    machine.num_cores = data[0] & 4 ? 2 : 1;
    machine.ocm_banks = data[0] & 32 ? machine.ocm_banks : 0;
    machine.lrm_size = 1024;
    machine.ocm_size = 256 << 10;
    GpnpuProgram *program = gpnpu_program_new(&machine);
    program->external_bytes = EXTERNAL_BYTES;
    g_array_append_val(program->regions, (GpnpuRegion){.name = g_strdup("only")});

    static const uint32_t addresses[] = {ISA_OCM_BASE, ISA_EXTERNAL_BASE + EXTERNAL_BYTES / 2, 0};
    for (int x = 1; x < ISA_REGISTERS; x++)
        append(program,
               (IsaInstruction){ISA_LUI, isa_x(x), .immediate = (int32_t)addresses[x % 3]});
    for (size_t at = 1; at < MIN(size, EXTERNAL_BYTES / 4);) {
        IsaInstruction instruction;
        int length = isa_decode(data + at, size - at, &instruction);
        g_byte_array_append(program->code, data + at, (guint)length);
        at += (size_t)MAX(length, 4);
    }
    append(program, (IsaInstruction){ISA_ADDI, isa_x(A7), isa_x(0), .immediate = EXIT_CALL});
    append(program, (IsaInstruction){.opcode = ISA_ECALL});
    return program;
}

static GpnpuRun *run(GpnpuSimulator *simulator, GpnpuRunOptions options) {
    g_autoptr(GError) error = NULL;
    GpnpuRun *result = gpnpu_simulator_run(simulator, NULL, 0, &options, &error);
    if (fuzz_accepted(result, &error))
        g_assert_cmpint(result->total_cycles, <=, CYCLE_LIMIT);
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size)
        return 0;
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuProgram) program = make_program(data, size);
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, &error);
    g_assert_no_error(error);
    GpnpuRunOptions options = {.cycle_limit = CYCLE_LIMIT,
                               .check_unwritten = data[0] & 8,
                               .record_instructions = data[0] & 16,
                               .record_transfers = data[0] & 16};
    g_autoptr(GpnpuRun) fast = run(simulator, options);
    options.engine = GPNPU_ENGINE_STEPPING;
    options.backend = GPNPU_BACKEND_PLAIN;
    g_autoptr(GpnpuRun) stepped = run(simulator, options);
    if (program->machine.ocm_banks)
        return 0;
    g_assert(!fast == !stepped);
    if (fast) {
        g_assert_cmpint(fast->exit_status, ==, stepped->exit_status);
        g_assert(memcmp(&fast->counters, &stepped->counters, sizeof fast->counters) == 0);
    }
    return 0;
}
