/* The float model that a job's program was compiled from, as the standard for its results. */
#ifndef GPNPU_JOBS_FLOAT_MODEL_H
#define GPNPU_JOBS_FLOAT_MODEL_H

#include "programs/jobs/runner.h"

/* Fails unless the job's program was compiled from this model, with calibration. */
bool float_model_check(const GpnpuJob *job, const GpnpuModel *model, GError **error);

/* Sets the attempt's reference, or else its error. `visit` may be NULL. */
void float_model_run(const GpnpuModel *model, const GpnpuProgram *program, Attempt *attempt,
                     GpnpuTensorVisitor visit, void *user);

#endif
