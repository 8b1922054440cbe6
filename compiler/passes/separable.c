/* Reduces overlapping windows one axis at a time, so that neighbouring windows share the results of
 * their common rows. A 13 x 13 pool then reads 26 elements for each result, and not 169. */
#include "compiler/passes/passes.h"

#include "compiler/passes/rewrite.h"

/* In operations: what it costs to store an element, and to start a kernel. */
enum { STORE_COST = 6, KERNEL_COST = 20000 };

/* Windows that step along the axis `along` by `hop` of their own steps along `within`. */
typedef struct {
    int along, within;
    int64_t hop;
} Overlap;

/* The windows without the axis `within`, and with one for each of its positions. */
static Reading rows_of(Reading windows, Overlap overlap) {
    int64_t *extents = windows.shape.extents, *strides = windows.view.strides;
    extents[overlap.along] = (extents[overlap.along] - 1) * overlap.hop + extents[overlap.within];
    strides[overlap.along] = strides[overlap.within];
    windows.shape.rank--;
    for (int axis = overlap.within; axis < windows.shape.rank; axis++) {
        extents[axis] = extents[axis + 1];
        strides[axis] = strides[axis + 1];
    }
    return windows;
}

static int64_t saving_of(const Node *node, const Reading *windows, Overlap overlap) {
    Reading rows = rows_of(*windows, overlap);
    int64_t terms = gpnpu_shape_elements(&rows.shape);
    rows.shape.rank = node->shape.rank;
    int64_t cost = terms + STORE_COST * gpnpu_shape_elements(&rows.shape) + KERNEL_COST +
                   node_elements(node) * windows->shape.extents[overlap.within];
    return gpnpu_shape_elements(&windows->shape) - cost;
}

static bool find_overlap(const Node *node, const Reading *windows, Overlap *best) {
    const int64_t *strides = windows->view.strides;
    int64_t most = 0;
    for (int within = node->shape.rank; within < windows->shape.rank; within++)
        for (int along = 0; along < node->shape.rank && strides[within] > 0; along++) {
            Overlap overlap = {along, within, strides[along] / strides[within]};
            if (strides[along] % strides[within] || overlap.hop < 1 ||
                overlap.hop >= windows->shape.extents[within] ||
                saving_of(node, windows, overlap) <= most)
                continue;
            *best = overlap;
            most = saving_of(node, windows, overlap);
        }
    return most > 0;
}

static Node *separate(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    if (node->operation != OP_REDUCE || node->reduction == REDUCE_ARGMAX ||
        node->reduction == REDUCE_PRODUCT)
        return NULL;
    Reading windows = reading_of(node->inputs[0]);
    Overlap overlap = {0};
    if (!find_overlap(node, &windows, &overlap))
        return NULL;
    Reading rows = rows_of(windows, overlap);
    Node *partial =
        graph_reduce(graph, node->reduction, graph_view(graph, rows.base, &rows.shape, &rows.view),
                     rows.shape.rank - node->shape.rank);
    GpnpuShape shape = node->shape;
    View view = view_dense(&partial->shape);
    shape.extents[shape.rank] = windows.shape.extents[overlap.within];
    view.strides[shape.rank++] = view.strides[overlap.along];
    view.strides[overlap.along] *= overlap.hop;
    return graph_reduce(graph, node->reduction, graph_view(graph, partial, &shape, &view), 1);
}

bool pass_separable(Graph *graph) {
    return rewrite(graph, separate);
}
