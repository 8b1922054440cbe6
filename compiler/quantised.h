/* A quantised model, as the compiler sees it. */
#ifndef COMPILER_QUANTISED_H
#define COMPILER_QUANTISED_H

#include "compiler/model.h"
#include "compiler/quantise/statistics.h"

struct GpnpuQuantised {
    const GpnpuModel *model; /* NULL where it was loaded from a file */
    char *name;              /* for messages */
    Graph *graph;
    Calibration *calibration; /* as it was measured, before any tensor was equalised */
    /* What its programs say of themselves on any machine. Of a port, only `frozen` and `whole`. */
    GpnpuProgram *labels;
    bool uncalibrated;
    GArray *layers, *tensors, *estimates; /* as the public functions of those names give them */
};

/* Holds a copy of the model's graph, for the pipeline to work on. */
GpnpuQuantised *quantised_new(const GpnpuModel *model, const GpnpuCompileOptions *options);
/* Takes over both. */
GpnpuQuantised *quantised_from_saved(Graph *graph, GpnpuProgram *labels, const char *name);
/* Gives a program that was generated from it its labels. */
void quantised_label(const GpnpuQuantised *quantised, const GpnpuCompileOptions *options,
                     GpnpuProgram *program);
/* Lists the layers and tensors, once they have formats. */
void quantised_summarise(GpnpuQuantised *quantised);

#endif
