/* What a plan loses by waiting for operands that still come and go while it runs. */
#ifndef COMPILER_SCHEDULE_TILING_ARRIVAL_H
#define COMPILER_SCHEDULE_TILING_ARRIVAL_H

#include "compiler/schedule/tiling/tiler.h"

/* Whether a buffer is a port, or the copy in OCM of what lives outside. */
bool arrives_over_link(const Tiler *tiler, const Buffer *buffer);
/* `trial` has written a plan for `tiler`.
 */
int64_t arrival_cycles(const Tiler *tiler, const Tiler *trial);
/* Of a call that the tiler has written. */
Backlog backlog_of(const Tiler *tiler, const Operand *output);
/* Of a copy from the link, which leaves all its work behind. */
Backlog backlog_of_read(const TileProgram *program, const Transfer *read, const Operand *output);

#endif
