/* The program's instructions, each decoded when it is first reached, and the instruction cache. */
#ifndef SIM_CODE_H
#define SIM_CODE_H

#include "sim/state.h"

/* The instruction at the core's pc, or NULL after a fault. */
Operation *code_operation(Core *core);

/* Looks in the cache for the lines of the instruction, carrying on from core->lines_fetched. It
 * stops at a miss and returns true; the line is there once the caller has spent the time. */
bool code_misses(Core *core, const Operation *operation);

/* What each kind of instruction does. */
typedef Outcome (*Execute)(Core *core, const Operation *operation);
Execute scalar_executor(IsaOpcode opcode);
Execute array_executor(const IsaInstruction *instruction);

/* Of a scalar load or store. */
GpnpuType scalar_accessed_type(IsaOpcode opcode);
uint32_t scalar_address(const Core *core, const Operation *operation);
/* Whether this is the ecall that ends the core's run. */
bool scalar_exits(const Core *core, const Operation *operation);

#endif
