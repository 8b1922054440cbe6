/* The commit log: what an instruction wrote, read back from the state that it left. */
#ifndef SIM_COMMIT_H
#define SIM_COMMIT_H

#include "sim/state.h"

/* Appends a GpnpuWrite for each, in the order of a GpnpuCommit. Call it before the core executes
 * another instruction. */
void commit_list_writes(const Core *core, const Operation *operation, GArray *writes);

/* Gives the entry to the run's `commit` callback. */
void commit_report(const Core *core, const Operation *operation, int64_t issue_cycle);

#endif
