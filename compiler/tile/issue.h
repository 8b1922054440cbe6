/* The in-order pipeline's view of instructions: what each touches, and when it can issue. */
#ifndef COMPILER_TILE_ISSUE_H
#define COMPILER_TILE_ISSUE_H

#include "isa/timing.h"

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

Effects effects_of(const GpnpuMachine *machine, const IsaInstruction *instruction);

typedef struct {
    int64_t now;
    int64_t ready[2 * ISA_REGISTERS], predicate_ready, bus_ready, lrm_ready;
    uint64_t from_mac; /* registers whose latest writer was a MAC */
} Scoreboard;

int64_t scoreboard_issue_cycle(const Scoreboard *board, const Effects *effects);
void scoreboard_issue(const GpnpuMachine *machine, Scoreboard *board, const Effects *effects);

#endif
