/* Reduces overlapping windows one axis at a time, so that neighbouring windows share the results of
 * their common rows. A 13 x 13 pool then reads 26 elements for each result, and not 169. */
#include "compiler/passes/passes.h"

#include "compiler/passes/rewrite.h"
#include "isa/integer.h"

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

/* Leaves out the rows at either end that are all padding, and says how many those were. */
static void crop_padding(Reading *rows, int along, int64_t *before, int64_t *after) {
    const Node *pad = rows->base;
    View indices[GPNPU_MAX_RANK];
    if (pad->operation != OP_PAD || !view_split(&rows->shape, &rows->view, &pad->shape, indices))
        return;
    for (int axis = 0; axis < pad->shape.rank; axis++) {
        int64_t first, last, step = indices[axis].strides[along];
        int64_t count = rows->shape.extents[along], start = pad->padding.before[axis];
        view_bounds(&rows->shape, &indices[axis], &first, &last);
        if (step <= 0 || last - first != (count - 1) * step)
            continue;
        int64_t end = start + pad->inputs[0]->shape.extents[axis];
        *before = MIN(divide_up(MAX(start - first, 0), step), count - 1);
        *after = MIN(divide_up(MAX(last + 1 - end, 0), step), count - 1 - *before);
        rows->shape.extents[along] -= *before + *after;
        rows->view.offset += *before * rows->view.strides[along];
        return;
    }
}

static Node *reduce_rows(Graph *graph, const Node *node, Reading rows, int along) {
    int64_t before[GPNPU_MAX_RANK] = {0}, after[GPNPU_MAX_RANK] = {0};
    crop_padding(&rows, along, &before[along], &after[along]);
    Node *terms = graph_view(graph, rows.base, &rows.shape, &rows.view);
    Node *partial = graph_reduce(graph, node->reduction, terms, rows.shape.rank - node->shape.rank);
    if (before[along] + after[along] == 0)
        return partial;
    int64_t count =
        node->reduction == REDUCE_SUM ? node_elements(terms) / node_elements(partial) : 1;
    return graph_pad(graph, partial, before, after, rows.base->padding.value * (float)count);
}

static Node *separate(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    if (node->operation != OP_REDUCE || node->reduction == REDUCE_ARGMAX ||
        node->reduction == REDUCE_PRODUCT)
        return NULL;
    Reading windows = reading_of(node->inputs[0]);
    Overlap overlap = {0};
    if (!find_overlap(node, &windows, &overlap))
        return NULL;
    Node *partial = reduce_rows(graph, node, rows_of(windows, overlap), overlap.along);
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
