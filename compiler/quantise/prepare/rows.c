/* Follows rows through views, and back from a product to the signal that they were cut from. Frames
 * overlap, and are often folded or windowed on the way, so their peaks come far cheaper from the
 * signal itself. */
#include "compiler/quantise/prepare/rows.h"

#include "compiler/graph/build.h"
#include "compiler/graph/view.h"
#include "compiler/quantise/nodes.h"
#include "isa/integer.h"

#include <math.h>

enum { DEEPEST_SEARCH = 8 };

int rows_through_view(const Node *view, int axis) {
    const GpnpuShape *input = &view->inputs[0]->shape;
    int64_t row_length = view_dense(input).strides[axis];
    int64_t all_rows = row_length * input->extents[axis];
    int64_t first = view->view.offset % all_rows;
    int64_t last = first;
    int found = -1;
    for (int a = 0; a < view->shape.rank; a++) {
        int64_t extent = view->shape.extents[a];
        int64_t stride = view->view.strides[a];
        if (found < 0 && extent == input->extents[axis] && stride == row_length)
            found = a;
        else if (stride % all_rows != 0)
            *(stride < 0 ? &first : &last) += (extent - 1) * stride;
    }
    return first >= 0 && last < row_length ? found : -1;
}

bool rows_only_lengthen(const Node *node, int axis) {
    return (node->operation == OP_CONCAT ||
            (node->operation == OP_PAD && node->padding.value == 0)) &&
           node->shape.extents[axis] == node->inputs[0]->shape.extents[axis];
}

bool rows_step_alike(const Windows *first, const Windows *second) {
    return first->signal == second->signal && first->hop == second->hop &&
           first->rows == second->rows;
}

bool rows_join_windows(Windows *windows, const Windows *other) {
    if (!windows->signal)
        *windows = *other;
    if (!rows_step_alike(windows, other))
        return false;
    windows->first = MIN(windows->first, other->first);
    windows->last = MAX(windows->last, other->last);
    windows->gain = MAX(windows->gain, other->gain);
    return true;
}

static Windows windows_of_layout(Node *signal, GpnpuShape shape, const View *layout, int axis) {
    Windows windows = {signal, shape.extents[axis], layout->strides[axis], .gain = 1};
    shape.extents[axis] = 1;
    view_bounds(&shape, layout, &windows.first, &windows.last);
    return windows;
}

static double constant_peak(const Node *node) {
    const Node *base = node_base(node);
    double peak = 0;
    for (int64_t i = node_elements(base); i-- > 0;)
        peak = MAX(peak, fabsf(base->data[i]));
    return peak;
}

static Windows windows_behind(Node *node, int axis, int depth);

/* Of a node that is linear in its inputs' rows. The signal is NULL where they have none in common.
 */
static Windows windows_of_inputs(const Node *node, int axis, int depth) {
    Windows all = {0};
    double sum = 0;
    double factor = 1;
    for (int i = 0; i < node->input_count; i++) {
        if (node_is_constant(node->inputs[i])) {
            factor = constant_peak(node->inputs[i]);
            if (factor != 0 && !node_is_map(node, MAP_MUL))
                return (Windows){0};
            continue;
        }
        Windows part = windows_behind(node->inputs[i], axis, depth - 1);
        if (!rows_join_windows(&all, &part) || (sum > 0 && node_is_map(node, MAP_MUL)))
            return (Windows){0};
        sum += part.gain;
    }
    if (node->operation == OP_MAP)
        all.gain = node_is_map(node, MAP_MUL) ? sum * factor : sum;
    return all;
}

static bool is_linear_in_rows(const Node *node, int axis) {
    if (node->pinned)
        return false;
    return rows_only_lengthen(node, axis) || node_is_map(node, MAP_ADD) ||
           node_is_map(node, MAP_SUB) || node_is_map(node, MAP_MUL) || node_is_map(node, MAP_NEG) ||
           node_is_map(node, MAP_COPY);
}

static Windows windows_behind(Node *node, int axis, int depth) {
    if (node->operation == OP_VIEW) {
        Node *input = node->inputs[0];
        for (int a = 0; depth > 0 && a < input->shape.rank; a++)
            if (rows_through_view(node, a) == axis)
                return windows_behind(input, a, depth - 1);
        return windows_of_layout(input, node->shape, &node->view, axis);
    }
    Windows windows = {0};
    if (depth > 0 && is_linear_in_rows(node, axis))
        windows = windows_of_inputs(node, axis, depth);
    View dense = view_dense(&node->shape);
    return windows.signal ? windows : windows_of_layout(node, node->shape, &dense, axis);
}

bool rows_find_windows(const Node *product, Windows *windows) {
    Node *input = product->inputs[0];
    const int64_t *image = input->shape.extents;
    if (product->operation == OP_MATMUL) {
        *windows = windows_behind(input, 1, DEEPEST_SEARCH);
        return (windows->last - windows->first) <= 2 * image[0] * image[2] + windows->hop;
    }
    const Product *conv = &product->product;
    int along = image[1] == 1 ? 1 : 0;
    if (image[0] != 1 || image[2 - along] != 1 || conv->groups != 1 || conv->pool[along] != 1 ||
        conv->dilation[along] != 1)
        return false;
    *windows = (Windows){input, product->shape.extents[1 + along], conv->stride[along] * image[3],
                         .last = node_weight_columns(product) - 1, .gain = 1};
    return true;
}

static Node *window_peaks(Graph *graph, Node *signal, const GpnpuShape *shape, const View *view) {
    Node *magnitudes = graph_unary(graph, MAP_ABS, graph_view(graph, signal, shape, view));
    return graph_reduce(graph, REDUCE_MAX, magnitudes, 1);
}

/* Overlapping windows share the peaks of blocks of one hop, so each sample is read once. */
Node *rows_peaks(Graph *graph, const Windows *windows) {
    int64_t hop = windows->hop;
    int64_t length = windows->last - windows->first + 1;
    int64_t blocks_each = hop > 0 ? divide_up(length, hop) : 0;
    int64_t blocks = windows->rows + blocks_each - 1;
    int64_t start = MIN(windows->first, node_elements(windows->signal) - blocks * hop);
    if (blocks_each <= 1 || hop <= blocks_each || start < 0)
        return window_peaks(graph, windows->signal, SHAPE(windows->rows, length),
                            &(View){windows->first, {hop, 1}});
    Node *peaks =
        window_peaks(graph, windows->signal, SHAPE(blocks, hop), &(View){start, {hop, 1}});
    peaks = graph_view(graph, peaks, SHAPE(windows->rows, blocks_each), &(View){0, {1, 1}});
    return graph_reduce(graph, REDUCE_MAX, peaks, 1);
}

Node *rows_spread(Graph *graph, Node *vector, const GpnpuShape *shape, int axis) {
    View view = {0};
    view.strides[axis] = 1;
    return graph_view(graph, vector, shape, &view);
}
