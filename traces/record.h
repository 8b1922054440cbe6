/* Writing a run and what it refers to, within a transaction that the caller holds. Each function
 * returns the id of a row. The first three add theirs only if no equal one is there. */
#ifndef TRACES_RECORD_H
#define TRACES_RECORD_H

#include "traces/database.h"

int64_t record_machine(GpnpuProfile *profile, const GpnpuMachine *machine,
                       const GpnpuTechnology *technology);
int64_t record_program(GpnpuProfile *profile, const GpnpuRunRecord *record);
int64_t record_timing(GpnpuProfile *profile, const GpnpuRunRecord *record);

/* A merge knows a study's run by its item's position. With a `study` of 0, the run gets a random
 * token for that. */
int64_t record_run(GpnpuProfile *profile, const GpnpuRunRecord *record, int64_t study,
                   int64_t position);

#endif
