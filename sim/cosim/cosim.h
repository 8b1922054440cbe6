/* The RTL as an engine. */
#ifndef SIM_COSIM_COSIM_H
#define SIM_COSIM_COSIM_H

#include "sim/state.h"

/* Like stepping_run. Where the RTL is not built for the machine, that is simulator->error. */
void cosim_run(Simulator *simulator);

#endif
