/* Finds the RTL that has been built for a machine. */
#ifndef SIM_COSIM_LOADER_H
#define SIM_COSIM_LOADER_H

#include "sim/cosim/module.h"

#include <gpnpu/machine.h>

/* The error says why the RTL cannot be this machine, or how to build it. A module stays loaded. */
const RtlModule *cosim_load(const GpnpuMachine *machine, GError **error);

#endif
