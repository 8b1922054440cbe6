/* What the reports, exports and diffs say of one run. Figures of regions are those of the mean
 * core, so that they add up to the run's cycles on any number of cores. */
#ifndef TRACES_OVERVIEW_H
#define TRACES_OVERVIEW_H

#include "traces/database.h"

/* The run's rows of `runs` and `run_bounds`, with its `energy`, its `runs_a_second`, its `study_id`
 * and its `regions` and `saturations`. An `id` of 0 means the latest. Fails the transaction where
 * there is none. */
json_t *overview_of_run(GpnpuProfile *profile, int64_t id);
/* The same as an object with the keys of Quadric's summary. */
json_t *overview_summary(const json_t *run);

#endif
