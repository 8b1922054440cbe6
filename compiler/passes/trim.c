/* Computes only what is used.
 *
 * A walk from the outputs back finds, for each tensor, the box that holds every element that
 * anything reads. A matmul does not read the columns at either end where all its weights are zero.
 * A second walk then builds each node again, as just its box. So a 1024-point transform of a short
 * window, of which only the low bins are kept, shrinks to those taps and bins. */
#include "compiler/passes/passes.h"

#include "compiler/passes/layer.h"

typedef struct {
    bool used; /* false for the empty box */
    int64_t start[GPNPU_MAX_RANK], end[GPNPU_MAX_RANK];
} Box;

typedef struct {
    Graph *graph;
    Box *boxes;     /* by node index */
    Node **trimmed; /* by node index: a tensor of just that box */
} Trimmer;

static Box box_whole(const Node *node) {
    Box box = {.used = true};
    memcpy(box.end, node->shape.extents, sizeof box.end);
    return box;
}

static GpnpuShape box_shape(const Box *box, int rank) {
    GpnpuShape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.extents[axis] = box->end[axis] - box->start[axis];
    return shape;
}

static void box_include(Box *box, const Box *other) {
    if (!box->used)
        *box = *other;
    for (int axis = 0; axis < GPNPU_MAX_RANK && other->used; axis++) {
        box->start[axis] = MIN(box->start[axis], other->start[axis]);
        box->end[axis] = MAX(box->end[axis], other->end[axis]);
    }
}

/* What `box` covers of a part that lies at `corner`, in the part's own indices. */
static Box box_within(const Box *box, const Node *part, const int64_t *corner) {
    Box inside = {.used = true};
    for (int axis = 0; axis < part->shape.rank; axis++) {
        inside.start[axis] = MAX(box->start[axis] - corner[axis], 0);
        inside.end[axis] = MIN(box->end[axis] - corner[axis], part->shape.extents[axis]);
        inside.used &= inside.start[axis] < inside.end[axis];
    }
    return inside;
}

static Reading cropped_view(const Node *node, const Box *box) {
    Reading reading = {node->inputs[0], box_shape(box, node->shape.rank), node->view};
    reading.view.offset = view_locate(&node->view, node->shape.rank, box->start);
    return reading;
}

static Box view_needs(const Node *node, const Box *box) {
    Reading reading = cropped_view(node, box);
    Box needed = box_whole(reading.base);
    View indices[GPNPU_MAX_RANK];
    if (view_split(&reading.shape, &reading.view, &reading.base->shape, indices))
        for (int axis = 0; axis < reading.base->shape.rank; axis++) {
            view_bounds(&reading.shape, &indices[axis], &needed.start[axis], &needed.end[axis]);
            needed.end[axis]++;
        }
    return needed;
}

static bool crops_channels(const Node *node) {
    return is_layer(node) && node->product.groups == 1;
}

static bool column_is_zero(const Node *node, const Box *box, int64_t column) {
    int64_t channels = last_extent(node), columns = node_weight_columns(node);
    for (int64_t member = 0; member < node->product.members; member++)
        for (int64_t row = box->start[2]; row < box->end[2]; row++)
            if (node->inputs[1]->data[(member * channels + row) * columns + column] != 0)
                return false;
    return true;
}

/* Narrows [start, end) to the columns that are not padding, where each row is a flattened pad. */
static void drop_padding(const Node *node, int64_t *start, int64_t *end) {
    Reading rows = reading_of(node->inputs[0]);
    const Node *pad = rows.base;
    if (pad->operation != OP_PAD || pad->padding.value != 0 || !reading_is_reshape(&rows))
        return;
    View dense = view_dense(&pad->shape);
    for (int axis = 0; axis < pad->shape.rank; axis++)
        if (pad->shape.extents[axis] > 1 &&
            pad->shape.extents[axis] * dense.strides[axis] == *end) {
            *start = pad->padding.before[axis] * dense.strides[axis];
            *end = *start + pad->inputs[0]->shape.extents[axis] * dense.strides[axis];
            return;
        }
}

/* A few are not worth it: they would spoil the rows' alignment, and a merge with a sibling. */
static void drop_zero_columns(const Node *node, const Box *box, Box *needed) {
    int64_t columns = node_weight_columns(node), start = 0, end = columns;
    drop_padding(node, &start, &end);
    while (start + 1 < end && column_is_zero(node, box, start))
        start++;
    while (start + 1 < end && column_is_zero(node, box, end - 1))
        end--;
    if (end - start <= columns - columns / 8) {
        needed->start[2] = start;
        needed->end[2] = end;
    }
}

static Box image_needs(const Node *node, const Box *box) {
    const Product *product = &node->product;
    Box needed = box_whole(node->inputs[0]);
    for (int axis = 0; axis < node->shape.rank - 1; axis++) {
        needed.start[axis] = box->start[axis];
        needed.end[axis] = box->end[axis];
    }
    for (int axis = 0; axis < 2 && node->operation == OP_CONV; axis++) {
        int64_t reach = (node->inputs[1]->shape.extents[1 + axis] - 1) * product->dilation[axis];
        needed.start[1 + axis] *= product->pool[axis] * product->stride[axis];
        needed.end[1 + axis] =
            (box->end[1 + axis] * product->pool[axis] - 1) * product->stride[axis] + reach + 1;
    }
    if (node->operation == OP_MATMUL && is_layer(node))
        drop_zero_columns(node, box, &needed);
    return needed;
}

/* The box of each input that a node reads to make `box`. The caller frees them. */
static Box *input_needs(const Node *node, const Box *box) {
    Box *needs = g_new0(Box, node->input_count + 1);
    int64_t corner[GPNPU_MAX_RANK] = {0};
    for (int i = 0; i < node->input_count; i++) {
        const Node *input = node->inputs[i];
        needs[i] = box_whole(input);
        if (node->operation == OP_VIEW) {
            needs[i] = view_needs(node, box);
        } else if (node->operation == OP_PAD) {
            needs[i] = box_within(box, input, node->padding.before);
        } else if (node->operation == OP_CONCAT) {
            needs[i] = box_within(box, input, corner);
            corner[node->axis] += input->shape.extents[node->axis];
        } else if (node->operation == OP_MAP || node->operation == OP_QUANTISE ||
                   node->operation == OP_REDUCE) {
            memcpy(needs[i].start, box->start, (size_t)node->shape.rank * sizeof(int64_t));
            memcpy(needs[i].end, box->end, (size_t)node->shape.rank * sizeof(int64_t));
        } else if (node_is_product(node) && i == 0) {
            needs[i] = image_needs(node, box);
        }
    }
    return needs;
}

/* Grows a box to one that the node can make. */
static void box_settle(Box *box, const Node *node) {
    Box whole = box_whole(node);
    bool separable = node->operation == OP_VIEW || node->operation == OP_CONCAT ||
                     node->operation == OP_PAD || node->operation == OP_MAP ||
                     node->operation == OP_QUANTISE || node->operation == OP_REDUCE;
    if (!separable && !node_is_product(node))
        *box = whole;
    if (node_is_product(node) && !crops_channels(node)) {
        int last = node->shape.rank - 1;
        box->start[0] = box->start[last] = 0;
        box->end[0] = whole.end[0];
        box->end[last] = whole.end[last];
    }
}

static void find_boxes(const Trimmer *trimmer) {
    const Graph *graph = trimmer->graph;
    for (guint i = 0; i < graph->outputs->len; i++) {
        const Node *output = g_array_index(graph->outputs, GraphOutput, i).node;
        trimmer->boxes[output->index] = box_whole(output);
    }
    for (int index = (int)graph->nodes->len - 1; index >= 0; index--) {
        const Node *node = graph_node(graph, index);
        Box *box = &trimmer->boxes[index];
        if (!box->used)
            continue;
        box_settle(box, node);
        g_autofree Box *needs = input_needs(node, box);
        for (int i = 0; i < node->input_count; i++)
            box_include(&trimmer->boxes[node->inputs[i]->index], &needs[i]);
    }
}

/* A box of an old node, cut from what stands for it now. */
static Node *cut(const Trimmer *trimmer, const Node *old, const Box *box) {
    Node *trimmed = trimmer->trimmed[old->index];
    GpnpuShape shape = box_shape(box, old->shape.rank);
    if (gpnpu_shape_equal(&shape, &trimmed->shape))
        return trimmed;
    View view = view_dense(&trimmed->shape);
    view.offset = view_locate(&view, shape.rank, box->start) -
                  view_locate(&view, shape.rank, trimmer->boxes[old->index].start);
    return graph_view(trimmer->graph, trimmed, &shape, &view);
}

static Node *trim_view(const Trimmer *trimmer, const Node *node, const Box *box) {
    Reading reading = cropped_view(node, box);
    const GpnpuShape *source = &reading.base->shape;
    Node *trimmed = trimmer->trimmed[reading.base->index];
    View indices[GPNPU_MAX_RANK], layout = view_dense(&trimmed->shape);
    layout.offset = -view_locate(&layout, source->rank, trimmer->boxes[reading.base->index].start);
    if (view_split(&reading.shape, &reading.view, source, indices))
        reading.view = view_join(reading.shape.rank, indices, source->rank, &layout);
    return graph_view(trimmer->graph, trimmed, &reading.shape, &reading.view);
}

static Node *trim_pad(const Trimmer *trimmer, const Node *node, const Box *box, const Box *inner) {
    GpnpuShape shape = box_shape(box, node->shape.rank);
    if (!inner->used)
        return graph_fill(trimmer->graph, &shape, node->padding.value);
    int64_t before[GPNPU_MAX_RANK], after[GPNPU_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        before[axis] = node->padding.before[axis] + inner->start[axis] - box->start[axis];
        after[axis] = box->end[axis] - node->padding.before[axis] - inner->end[axis];
    }
    return graph_pad(trimmer->graph, cut(trimmer, node->inputs[0], inner), before, after,
                     node->padding.value);
}

static Node *trim_layer(Graph *graph, const Node *node, const Box *box, const Box *needed,
                        Node *image) {
    int last = node->shape.rank - 1;
    g_auto(Layer) layer = layer_of(node);
    layer.image = image;
    layer_crop_channels(&layer, box->start[last], box->end[last] - box->start[last]);
    if (node->operation == OP_MATMUL) {
        int64_t kept = last_extent(image);
        for (int64_t row = 0; row < layer.rows; row++)
            memmove(layer.weights + row * kept,
                    layer.weights + row * layer.columns + needed->start[2],
                    (size_t)kept * sizeof(float));
        layer.columns = kept;
    }
    return layer_build(graph, &layer);
}

static Node *trim_node(const Trimmer *trimmer, const Node *node, const Box *box, const Box *needs) {
    Graph *graph = trimmer->graph;
    if (node->operation == OP_VIEW)
        return trim_view(trimmer, node, box);
    if (node->operation == OP_PAD)
        return trim_pad(trimmer, node, box, needs);
    g_autofree Node **inputs = g_new0(Node *, node->input_count + 1);
    int count = 0;
    for (int i = 0; i < node->input_count; i++)
        if (needs[i].used)
            inputs[count++] = cut(trimmer, node->inputs[i], &needs[i]);
    if (node->operation == OP_CONCAT)
        return graph_concat(graph, node->axis, count, inputs);
    if (crops_channels(node))
        return trim_layer(graph, node, box, needs, inputs[0]);
    Node *clone = graph_clone(graph, node, inputs);
    clone->shape = box_shape(box, node->shape.rank);
    return clone;
}

/* Whether the node can stay, reading what stands for its inputs. */
static bool is_untouched(const Trimmer *trimmer, const Node *node, const Box *box,
                         const Box *needs) {
    GpnpuShape shape = box_shape(box, node->shape.rank);
    for (int i = 0; i < node->input_count; i++)
        if (!gpnpu_shape_equal(&trimmer->trimmed[node->inputs[i]->index]->shape,
                               &node->inputs[i]->shape))
            return false;
    return gpnpu_shape_equal(&shape, &node->shape) &&
           (node->operation != OP_MATMUL ||
            needs[0].end[2] - needs[0].start[2] == node_weight_columns(node));
}

bool pass_trim(Graph *graph) {
    int count = (int)graph->nodes->len;
    g_autofree Box *boxes = g_new0(Box, count + 1);
    g_autofree Node **trimmed = g_memdup2(graph->nodes->pdata, (size_t)count * sizeof(Node *));
    Trimmer trimmer = {graph, boxes, trimmed};
    find_boxes(&trimmer);
    bool changed = false;
    for (int index = 0; index < count; index++) {
        Node *node = graph_node(graph, index);
        if (!boxes[index].used)
            continue;
        g_autofree Box *needs = input_needs(node, &boxes[index]);
        if (is_untouched(&trimmer, node, &boxes[index], needs)) {
            for (int i = 0; i < node->input_count; i++)
                node->inputs[i] = trimmed[node->inputs[i]->index];
            continue;
        }
        int first_new = (int)graph->nodes->len;
        graph_set_origin(graph, node->name, node->source);
        trimmed[index] = trim_node(&trimmer, node, &boxes[index], needs);
        if (trimmed[index]->index >= first_new)
            take_over(graph, trimmed[index], node);
        changed = true;
    }
    for (guint i = 0; i < graph->outputs->len; i++) {
        Node **output = &g_array_index(graph->outputs, GraphOutput, i).node;
        *output = trimmed[(*output)->index];
    }
    graph_set_origin(graph, NULL, NULL);
    graph_tidy(graph);
    return changed;
}
