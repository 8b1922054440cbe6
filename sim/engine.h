/* A run from its start to its result, and the two engines that can carry it out. */
#ifndef SIM_ENGINE_H
#define SIM_ENGINE_H

#include "sim/state.h"

/* Makes the machine cold, unless the step is warm, and loads the inputs. `watcher` may be NULL. */
bool simulator_begin(Simulator *simulator, const GpnpuTensor *const *inputs, int input_count,
                     const GpnpuRunOptions *options, const Watcher *watcher, GError **error);
/* Once every core has exited, the result; otherwise NULL and simulator->error. */
GpnpuRun *simulator_end(Simulator *simulator, GError **error);
/* When it is time, tells the observer how far the core is. Cancelling sets simulator->error. */
void simulator_poll(Core *core);
/* After an error, the last exit, or the end of the present stretch. */
bool simulator_should_stop(const Simulator *simulator);
int simulator_exit_status(const Simulator *simulator);

/* These run until simulator_should_stop, and can then be called again. The fast engine also
 * returns when the watcher pauses it. */
void fast_run(Simulator *simulator);
void stepping_run(Simulator *simulator);

/* Drops what a core that is not standing still knows of its present instruction's turn. */
void fast_forget_turn(Core *core);

#endif
