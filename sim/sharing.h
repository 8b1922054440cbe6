/* What the cores must agree on: who uses which bytes of external memory, and barriers. All return
 * false after a fault. */
#ifndef SIM_SHARING_H
#define SIM_SHARING_H

#include "sim/state.h"

/* Records a new transfer's use of external memory, unless it races with another core's. */
bool sharing_claim(Core *core, const Transfer *transfer);

/* Whether every core that has not exited is at a barrier, and there is one. */
bool sharing_barrier_is_due(const Simulator *simulator);
/* Lets them through, unless a core has exited instead. */
bool sharing_pass_barrier(Simulator *simulator);

#endif
