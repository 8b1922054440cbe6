/* Spreading a study beyond one host: one shard of it here, or all of them through Slurm. */
#ifndef GPNPU_SPREAD_H
#define GPNPU_SPREAD_H

#include "options.h"

extern const GOptionEntry spread_options[];

/* Checks the options against each other. `database` is the --db option's value. For Slurm, it puts
 * a file in the place of each pipe among the options and arguments, so call it before reading
 * those. */
bool spread_parse(const Command *command, char **arguments, const char *database, GpnpuShard *shard,
                  GError **error);
bool spread_wants_slurm(void);

/* Submits the command that is running as a job array, and a job that merges the shards. */
bool spread_submit(const Command *command, char **arguments, const char *database, GError **error);

#endif
