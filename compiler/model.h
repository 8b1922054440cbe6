/* A loaded model, as the compiler sees it. */
#ifndef COMPILER_MODEL_H
#define COMPILER_MODEL_H

#include "compiler/import/element.h"

#include <gpnpu/compile.h>

struct GpnpuModel {
    char *name; /* for messages */
    Graph *graph;
    Graph *optimised;         /* as for the program that traces are compared with; or NULL */
    GArray *inputs, *outputs; /* GpnpuNamedShape */
    GPtrArray *tensor_names;  /* all that its file has, even those folded away; or NULL */
    GPtrArray *files;         /* as gpnpu_model_files has them */
    GPtrArray *frozen;        /* for each input, its gpnpu_frozen_text or NULL */
    char *digest;
};

/* Takes over a tidy graph. */
GpnpuModel *model_from_graph(Graph *graph, const char *name);

GpnpuElement model_element_of(ElementType type);

/* The first half of the pipeline, which needs no data: the pins and the graph passes. */
bool compile_optimise(Graph *graph, const GpnpuCompileOptions *options, GError **error);

#endif
