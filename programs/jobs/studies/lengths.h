/* Runs each input at its own length, through a program that is generated for that length. */
#ifndef GPNPU_JOBS_LENGTHS_H
#define GPNPU_JOBS_LENGTHS_H

#include "programs/jobs/runner.h"

/* A model that is calibrated once, with its program at the length that was calibrated. */
typedef struct {
    const GpnpuModelEvaluation *given;
    GArray *inputs; /* the model's GpnpuNamedShapes, with the axes that the user left free */
    bool has_free_axis;
    bool has_clips; /* to calibrate on, which can be made to fit any length */
    GpnpuModel *model;
    GpnpuQuantised *quantised;
    GpnpuProgram *program;
} Lengths;

/* `lengths` starts as zeros, and must be cleared even after a failure. */
bool lengths_prepare(Lengths *lengths, const GpnpuJob *job, const GpnpuModelEvaluation *given,
                     GError **error);
void lengths_clear(Lengths *lengths);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Lengths, lengths_clear)

/* Like runner_run, but the attempts come length by length, and have their float reference already
 * where the evaluation compares with that. */
bool lengths_run(const Lengths *lengths, const GpnpuJob *job, const Steps *steps, GError **error);

#endif
