/* The links to external memory: one each way for each cluster, divided evenly, cycle by cycle,
 * among the cores that are moving data on it. A core's instruction fill takes all of that core's
 * share, and its read engine waits meanwhile.
 *
 * Work is in units so small that every share is a whole number of them. */
#ifndef SIM_LINK_H
#define SIM_LINK_H

#include "sim/state.h"

Work link_work_of_bytes(const GpnpuMachine *machine, int64_t bytes);
Work link_work_of_fill(const GpnpuMachine *machine);
/* What one of `sharers` cores gets done in a cycle. */
Work link_share(const GpnpuMachine *machine, IsaEngine engine, int sharers);

/* For the fast engine. These set going the core's instruction fill, or else the next transfer of
 * an external engine, if there is one and it has not started. */
void link_start_fill(Core *core);
void link_start_transfer(Core *core, IsaEngine engine);
/* Works the links forward to the next cycle in which a job starts to flow or ends. No core may be
 * able to start a job before then. */
void link_advance(Simulator *simulator);

#endif
