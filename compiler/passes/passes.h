/* The passes that rewrite a float graph, before it is calibrated. Each keeps the graph's meaning
 * and leaves it tidy: see docs/ir.md. */
#ifndef COMPILER_PASSES_PASSES_H
#define COMPILER_PASSES_PASSES_H

#include "compiler/graph/graph.h"

typedef enum {
    PASS_REQUIRED, /* brings the graph into the form that the back end expects, even at -O0 */
    PASS_OPTIMISES,
    PASS_OPTIMISES_WIDE, /* makes products that need 16 bits, and so is not for int8 */
} PassRole;

typedef struct {
    const char *name; /* for switches and dumps */
    const char *summary;
    PassRole role;
    /* Takes a tidy graph, and returns whether it changed it. */
    bool (*run)(Graph *graph);
} GraphPass;

/* In the order that they run, each once. A pass leaves pinned tensors in place, names and all. */
extern const GraphPass graph_passes[];
extern const int graph_pass_count;

/* Masks in use are -10,000 and lower, and what a mask adds to the values that it leaves is small.
 * The format of an input that is a mask need only reach MASK_INPUT_REACH below 0. */
enum { LEAST_MASK = 9000, GREATEST_BESIDE_MASK = 256, MASK_INPUT_REACH = 16384 };

bool pass_canonicalise(Graph *graph);
bool pass_masks(Graph *graph);
bool pass_whole_products(Graph *graph);
bool pass_frames(Graph *graph);
bool pass_reroll(Graph *graph);
bool pass_simplify(Graph *graph);
bool pass_operands(Graph *graph);
bool pass_layout(Graph *graph);
bool pass_trim(Graph *graph);
bool pass_linear(Graph *graph);
bool pass_split_long(Graph *graph);
bool pass_fuse_bias(Graph *graph);
bool pass_siblings(Graph *graph);
bool pass_fuse_squares(Graph *graph);
bool pass_fuse_max(Graph *graph);
bool pass_fuse_pool(Graph *graph);
bool pass_fuse_norm(Graph *graph);
bool pass_fuse_activation(Graph *graph);
bool pass_prune(Graph *graph);
bool pass_separable(Graph *graph);
bool pass_bundle(Graph *graph);
bool pass_two_stage(Graph *graph);
bool pass_symmetry(Graph *graph);

/* The part of `layout` that moves reshapes below maps, for a later pass that makes new ones. */
bool sink_reshapes(Graph *graph);

#endif
