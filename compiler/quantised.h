/* A quantised model, as the compiler sees it. */
#ifndef COMPILER_QUANTISED_H
#define COMPILER_QUANTISED_H

#include "compiler/model.h"
#include "compiler/quantise/calibration.h"

struct GpnpuQuantised {
    const GpnpuModel *model;
    Graph *graph;
    Calibration *calibration;
    GpnpuPrecision precision;
    char **pins;
    bool uncalibrated;
    GArray *layers, *tensors; /* GpnpuLayerSummary and GpnpuTensorSummary */
};

/* Holds a copy of the model's graph, for the pipeline to work on. */
GpnpuQuantised *quantised_new(const GpnpuModel *model, const GpnpuCompileOptions *options);
/* Lists the layers and tensors, once they have formats. */
void quantised_summarise(GpnpuQuantised *quantised);

#endif
