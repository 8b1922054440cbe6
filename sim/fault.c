/* A fault's message: where the core was, then the cause. */
#include "isa/encode.h"
#include "isa/program.h"
#include "sim/state.h"

#include <inttypes.h>

const char *simulator_region_name(const Simulator *simulator, int region) {
    const GpnpuProgram *program = simulator->program;
    return program->regions->len ? gpnpu_program_region(program, region)->name
                                 : PROGRAM_FIRST_REGION_NAME;
}

char *simulator_instruction_text(const Simulator *simulator, uint32_t address, int *size) {
    const GByteArray *code = simulator->program->code;
    uint32_t offset = MIN(address - simulator->program->code_address, code->len);
    size_t available = code->len - offset;
    IsaInstruction instruction;
    int decoded = available ? isa_decode(code->data + offset, available, &instruction) : 0;
    if (size)
        *size = decoded;
    if (decoded)
        return isa_instruction_text(&instruction);
    uint32_t word = 0;
    memcpy(&word, code->data + offset, MIN(available, sizeof word));
    return available ? g_strdup_printf(".word 0x%08x", word) : g_strdup("outside the code");
}

bool core_fault(Core *core, const char *format, ...) {
    Simulator *simulator = core->simulator;
    if (simulator->error)
        return false;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = simulator_instruction_text(simulator, core->pc, NULL);
    g_autofree char *which =
        simulator->core_count > 1 ? g_strdup_printf(" of core %d", core->number) : g_strdup("");
    simulator->faulted = core;
    return gpnpu_fail(&simulator->error, GPNPU_ERROR_FAULT,
                      "fault at 0x%08x (%s) in region '%s', cycle %" PRId64 "%s: %s", core->pc,
                      text, simulator_region_name(simulator, core->profile.region->region),
                      core->now, which, cause);
}

bool core_fault_cycle_limit(Core *core) {
    return core_fault(core, "the run cannot end within the cycle limit of %" PRId64,
                      core->simulator->options.cycle_limit);
}
