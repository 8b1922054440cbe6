/* When array transfers end, in the fast engine. With real banks that is an estimate, which is exact
 * for a transfer that has OCM to itself. */
#ifndef SIM_CONFLICTS_H
#define SIM_CONFLICTS_H

#include "sim/state.h"

/* For an array transfer that has just been queued, and for a seek that has just executed. */
void conflicts_note_transfer(Core *core, IsaEngine engine);
void conflicts_note_seek(Core *core);
/* Works the array engines forward, if they are far behind the core's present cycle. */
void conflicts_keep_up(Core *core);
/* Works them forward until the end of an array transfer that the pipeline waits for. */
void conflicts_await(Core *core, const Transfer *awaited);

#endif
