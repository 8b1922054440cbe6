/* What a case tests: its program, with the references and the inputs to judge that by. */
#ifndef GPNPU_JOBS_LOWERING_SUBJECT_H
#define GPNPU_JOBS_LOWERING_SUBJECT_H

#include "programs/jobs/lowering/case.h"

#include <gpnpu/lowering.h>

/* Starts as zeros, and must be cleared even after a failure. */
typedef struct {
    GHashTable *listings; /* by pass: its lines */
    GpnpuModel *model;    /* NULL for a saved quantised graph that names no float model */
    GpnpuQuantised *quantised;
    GpnpuProgram *program; /* NULL for a tile program */
    GPtrArray
        *inputs; /* GpnpuInputs with their tensors, one for each run; an invented one has no name */
} Subject;

bool subject_prepare(Subject *subject, const Case *lowering, const GpnpuCaseOptions *options,
                     GError **error);
void subject_clear(Subject *subject);

#endif
