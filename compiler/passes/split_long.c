/* Splits what the scheduler cannot: it cuts a task between independent results, never along a
 * reduction, a dot product or time. Where one of those is too long for the smallest OCM, it becomes
 * several shorter ones here, by limits that are the same for every machine, so that the outputs are
 * too. */
#include "compiler/passes/passes.h"

#include "compiler/passes/layer.h"

enum {
    MAX_REDUCED = 16384,
    REDUCED_IN_A_PART = 4096,
    MAX_DEPTH = 32768,
    DEPTH_OF_A_PART = 16384,
    MAX_SEQUENCE_ELEMENTS = 48 << 10, /* gates and states of one row of the batch */
};

/* Runs of `length` indices of `axis`, with all the axes behind it. */
typedef struct {
    int axis;
    int64_t length, elements_of_an_index;
} Parts;

/* Reduces each part. The result ends with `axis`, which counts the parts, the last perhaps short.
 */
static Node *reduce_parts(Graph *graph, Reduction reduction, Node *input, const Parts *parts) {
    int axis = parts->axis, rank = input->shape.rank;
    int64_t extent = input->shape.extents[axis], whole = extent / parts->length;
    Node *results[2]; /* of the whole parts, and of the short one, which may be empty */
    for (int i = 0; i < 2; i++) {
        int64_t count = i ? extent % parts->length != 0 : whole;
        int64_t length = i ? extent % parts->length : parts->length;
        GpnpuShape shape = input->shape;
        memmove(shape.extents + axis + 1, shape.extents + axis,
                (size_t)(shape.rank++ - axis) * sizeof(int64_t));
        shape.extents[axis] = count;
        shape.extents[axis + 1] = length;
        Node *run = graph_slice(graph, input, axis, i * whole * parts->length, count * length, 1);
        results[i] = graph_reduce(graph, reduction, graph_reshape(graph, run, &shape), rank - axis);
    }
    return graph_concat(graph, axis, 2, results);
}

/* The place of the greatest within the first part that holds it, plus the start of that part. */
static Node *split_argmax(Graph *graph, const Node *node, const Parts *parts) {
    Node *input = node->inputs[0], *maxima = reduce_parts(graph, REDUCE_MAX, input, parts);
    int64_t results = node_elements(node), count = node_elements(maxima) / results;
    int64_t across = last_extent(maxima), extent = input->shape.extents[parts->axis];
    float *numbers = g_new(float, count), *starts = g_new(float, count);
    for (int64_t part = 0; part < count; part++) {
        int64_t index = part / across * extent + part % across * parts->length;
        numbers[part] = (float)part;
        starts[part] = (float)(index * parts->elements_of_an_index);
    }
    const GpnpuShape *table = SHAPE(results, count);
    Node *best = graph_reduce(graph, REDUCE_ARGMAX, graph_reshape(graph, maxima, table), 1);
    Node *each_part = graph_constant_take(graph, SHAPE(count), numbers);
    Node *is_best =
        graph_binary(graph, MAP_EQUAL, graph_reshape(graph, best, SHAPE(results, 1)), each_part);
    Node *within = graph_reshape(graph, reduce_parts(graph, REDUCE_ARGMAX, input, parts), table);
    Node *places =
        graph_binary(graph, MAP_ADD, within, graph_constant_take(graph, SHAPE(count), starts));
    Node *place = graph_reduce(graph, REDUCE_MAX, graph_binary(graph, MAP_MUL, places, is_best), 1);
    return graph_reshape(graph, place, &node->shape);
}

static Node *split_reduce(Graph *graph, const Node *node) {
    Node *input = node->inputs[0];
    if (node_elements(input) / node_elements(node) <= MAX_REDUCED ||
        input->shape.rank == GPNPU_MAX_RANK)
        return NULL;
    Parts parts = {.axis = input->shape.rank - 1, .elements_of_an_index = 1};
    while (parts.elements_of_an_index * input->shape.extents[parts.axis] <= REDUCED_IN_A_PART)
        parts.elements_of_an_index *= input->shape.extents[parts.axis--];
    parts.length = REDUCED_IN_A_PART / parts.elements_of_an_index;
    if (node->reduction == REDUCE_ARGMAX)
        return split_argmax(graph, node, &parts);
    Node *partial = reduce_parts(graph, node->reduction, input, &parts);
    return graph_reduce(graph, node->reduction, partial, partial->shape.rank - node->shape.rank);
}

static Node *split_matmul(Graph *graph, const Node *node) {
    int64_t depth = node_weight_columns(node);
    if (depth <= MAX_DEPTH || !product_is_linear(&node->product) || node->weights.values)
        return NULL;
    Node *sum = NULL;
    for (int64_t start = 0; start < depth; start += DEPTH_OF_A_PART) {
        int64_t count = MIN(DEPTH_OF_A_PART, depth - start);
        Node *weights = graph_slice(graph, node->inputs[1], 2, start, count, 1);
        Node *rows = graph_slice(graph, node->inputs[0], 2, start, count, 1);
        Node *part = graph_matmul(graph, rows, weights, sum ? NULL : &node->product);
        sum = sum ? graph_binary(graph, MAP_ADD, sum, part) : part;
    }
    return sum;
}

static Node *state_at(Graph *graph, Node *states, int64_t step) {
    return graph_reshape(graph, graph_slice(graph, states, 0, step, 1, 1),
                         SHAPE(states->shape.extents[1], states->shape.extents[2]));
}

/* Each stretch of time starts from the last state of the one before. */
static Node *split_recurrent(Graph *graph, const Node *node) {
    Node *gates = node->inputs[0], *hidden = node->inputs[2];
    Node *extra = node->input_count > 3 ? node->inputs[3] : NULL, *states = NULL;
    int64_t steps = gates->shape.extents[0], count = 0;
    int64_t most = MAX(MAX_SEQUENCE_ELEMENTS / (last_extent(gates) + last_extent(node)), 1);
    if (steps <= most)
        return NULL;
    Recurrence recurrence = node->recurrence;
    g_autoptr(GPtrArray) stretches = g_ptr_array_new();
    for (int64_t done = 0; done < steps; done += count) {
        count = MIN(most, steps - done);
        recurrence.keeps_cell =
            done + count < steps ? recurrence.cell == CELL_LSTM : node->recurrence.keeps_cell;
        int64_t start = recurrence.reverse ? steps - done - count : done;
        states = graph_recurrent(graph, &recurrence, graph_slice(graph, gates, 0, start, count, 1),
                                 node->inputs[1], hidden, extra);
        g_ptr_array_insert(stretches, recurrence.reverse ? 0 : -1,
                           graph_slice(graph, states, 0, 0, count, 1));
        hidden = state_at(graph, states, recurrence.reverse ? 0 : count - 1);
        extra = recurrence.keeps_cell ? state_at(graph, states, count) : extra;
    }
    if (node->recurrence.keeps_cell)
        g_ptr_array_add(stretches, graph_slice(graph, states, 0, count, 1, 1));
    return graph_concat(graph, 0, (int)stretches->len, (Node **)stretches->pdata);
}

static Node *split(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    switch (node->operation) {
    case OP_REDUCE: return split_reduce(graph, node);
    case OP_MATMUL: return split_matmul(graph, node);
    case OP_RECURRENT: return split_recurrent(graph, node);
    default: return NULL;
    }
}

bool pass_split_long(Graph *graph) {
    return rewrite(graph, split);
}
