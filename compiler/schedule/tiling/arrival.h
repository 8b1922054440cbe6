/* What a plan loses by waiting for operands that come and go over the link while it runs. */
#ifndef COMPILER_SCHEDULE_TILING_ARRIVAL_H
#define COMPILER_SCHEDULE_TILING_ARRIVAL_H

#include "compiler/schedule/tiling/tiler.h"

/* Whether a buffer is a port, or the copy in OCM of what lives outside. */
bool arrives_over_link(const Tiler *tiler, const Buffer *buffer);
/* `trial` has written a plan for `tiler`, which takes `cycles` where all its operands are in OCM.
 */
int64_t arrival_cycles(const Tiler *tiler, const Tiler *trial, int64_t cycles);

#endif
