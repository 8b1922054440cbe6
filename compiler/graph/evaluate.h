/* The float arithmetic of one node, for the reference interpreter. */
#ifndef COMPILER_GRAPH_EVALUATE_H
#define COMPILER_GRAPH_EVALUATE_H

#include "compiler/graph/graph.h"

/* A tensor's values, wherever they lie. */
typedef struct {
    const float *data;
    View layout;
    const float *rest; /* as in a constant Node, at the same layout; or NULL */
} Strided;

/* Whether evaluate_node needs this input in row-major order. */
bool evaluate_needs_dense(const Node *node, int input);
/* Computes any node but an input, a constant or a view, in row-major order. The output of a map may
 * be one of its row-major inputs. Only a custom kernel can fail. */
bool evaluate_node(const Node *node, const Strided *inputs, float *output, GError **error);

/* Whether `output`, from evaluate_node, holds whole numbers that floats may have got wrong. */
bool evaluate_may_have_rounded(const Node *node, const Strided *inputs, const float *output);
/* Puts such an output right, and gives its rest. It must not be one of the inputs. */
void evaluate_whole(const Node *node, const Strided *inputs, float *output, float *rest);

void evaluate_product(const Node *node, const Strided *inputs, float *output);
void evaluate_recurrent(const Node *node, const Strided *inputs, float *output);

#endif
