/* Tensors between the host and the device: inputs, outputs and captures. The host converts numbers
 * to and from the formats that the program file declares, and does nothing else. */
#ifndef SIM_PORTS_H
#define SIM_PORTS_H

#include "sim/state.h"

bool ports_write_inputs(Simulator *simulator, const GpnpuTensor *const *inputs, int input_count,
                        GError **error);

/* Finds the tensors that the run's options ask for, and makes room for them. */
bool ports_choose_captures(Simulator *simulator, GError **error);
/* Captures those of a region that the core is leaving. */
void ports_capture(Core *core, int region);

/* Gives the result its outputs and captures. */
bool ports_report(Simulator *simulator, GpnpuRun *run, GError **error);

#endif
