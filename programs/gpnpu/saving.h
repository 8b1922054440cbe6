/* The folder of .npy files that --outputs names. */
#ifndef GPNPU_SAVING_H
#define GPNPU_SAVING_H

#include <gpnpu/jobs.h>

/* Claims what the program wrote into `folder` for these GpnpuInputs before, and returns those
 * paths. Results of anything else are refused, since they would pass for this job's. */
GPtrArray *saving_claim(const GpnpuProgram *program, const GPtrArray *inputs, const char *folder,
                        GError **error);
/* Removes them, so that none outlasts a run that now fails or is left out. Whatever the process
 * writes afterwards is as private as the most private of them. */
bool saving_remove(const GPtrArray *earlier, GError **error);

/* Writes the outputs and captures into a folder of the run's own, within `folder`. */
bool saving_write(const GpnpuProgram *program, const GpnpuResult *result, const char *folder,
                  GError **error);

#endif
