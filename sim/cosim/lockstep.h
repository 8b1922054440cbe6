/* Holds what the RTL writes to what the simulator wrote. The first difference ends the run, with a
 * message that names the instruction, the PE and both values. */
#ifndef SIM_COSIM_LOCKSTEP_H
#define SIM_COSIM_LOCKSTEP_H

#include "sim/cosim/module.h"
#include "sim/state.h"

typedef struct Lockstep Lockstep;

Lockstep *lockstep_new(Core *core);
void lockstep_free(Lockstep *lockstep);

/* The simulator has just executed this. */
void lockstep_expect(Lockstep *lockstep, const Operation *operation);
/* Once in each cycle, after any call of the above. An instruction is judged when the RTL can write
 * no more for it, which is RTL_MAX_AGE cycles after its last. */
void lockstep_observe(Lockstep *lockstep, const RtlCycle *cycle);

/* The RTL, and the way to its memories. */
typedef struct {
    const RtlModule *module;
    Rtl *rtl;
    uint8_t *external;
} Hardware;

/* Compares what a transfer wrote, once both have ended it. */
void lockstep_check_transfer(Core *core, const Hardware *hardware, const Transfer *transfer);
/* Whether the RTL's lanes, which work side by side, may write a byte twice and out of order. */
bool lockstep_lanes_may_race(const Transfer *transfer);

/* Ends the run, over the instruction at `address`. */
void lockstep_fail(Core *core, uint32_t address, int64_t cycle, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

#endif
