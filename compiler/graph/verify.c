/* The verifier: what graph.h promises of each primitive, checked.
 *
 * It runs after every pass, to catch our own mistakes, and on each line of parsed text, so it takes
 * nothing on trust: no sum or product here can overflow, whatever the attributes are. Each check
 * returns what is wrong, or NULL. */
#include "compiler/graph/graph.h"

#include "compiler/graph/functions.h"
#include "compiler/graph/suppression.h"
#include "compiler/graph/view.h"

#include <math.h>

static bool within(int64_t value, int64_t low, int64_t high) {
    return value >= low && value <= high;
}

static bool is_count(int64_t value) {
    return within(value, 1, GRAPH_MAX_ELEMENTS);
}

static bool has_extents(const Node *node, int rank, const int64_t *extents) {
    return node->shape.rank == rank &&
           memcmp(node->shape.extents, extents, (size_t)rank * sizeof(int64_t)) == 0;
}

static const char *check_shape(const Node *node) {
    if (!within(node->shape.rank, 0, GPNPU_MAX_RANK))
        return "it has too many axes";
    /* A view takes no room, so windows may cover more than a tensor can hold. */
    double elements = 1, limit = GRAPH_MAX_ELEMENTS * (node->operation == OP_VIEW ? 64.0 : 1.0);
    bool may_be_empty = node->operation == OP_CONSTANT || node->operation == OP_INPUT;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (node->shape.extents[axis] < (may_be_empty ? 0 : 1))
            return "it has no elements";
        elements *= (double)MAX(node->shape.extents[axis], 1);
    }
    return elements > limit ? "it has too many elements" : NULL;
}

static int expected_inputs(const Node *node) {
    switch (node->operation) {
    case OP_INPUT:
    case OP_CONSTANT: return 0;
    case OP_CONCAT: return MAX(node->input_count, 1);
    case OP_CUSTOM: return node->input_count;
    case OP_MAP: return map_arity(node->function);
    case OP_CONV:
    case OP_MATMUL:
    case OP_GATHER: return 2;
    case OP_SUPPRESS: return SUPPRESS_INPUTS;
    case OP_RECURRENT: return node->recurrence.cell == CELL_RNN ? 3 : 4;
    default: return 1;
    }
}

static const char *check_view(const Node *node) {
    double first = (double)node->view.offset, last = first;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        double reach = (double)(node->shape.extents[axis] - 1) * (double)node->view.strides[axis];
        *(reach < 0 ? &first : &last) += reach;
    }
    bool inside = first >= 0 && last < (double)node_elements(node->inputs[0]);
    return inside ? NULL : "it reads outside its input";
}

static const char *check_concat(const Node *node) {
    if (!within(node->axis, 0, node->shape.rank - 1))
        return "it has no such axis";
    int64_t total = 0;
    for (int i = 0; i < node->input_count; i++) {
        GpnpuShape part = node->inputs[i]->shape;
        total += part.extents[node->axis];
        part.extents[node->axis] = node->shape.extents[node->axis];
        if (!gpnpu_shape_equal(&part, &node->shape))
            return "its inputs differ along another axis";
    }
    return total == node->shape.extents[node->axis] ? NULL : "its inputs do not fill it";
}

static const char *check_pad(const Node *node) {
    const GpnpuShape *inner = &node->inputs[0]->shape;
    if (inner->rank != node->shape.rank)
        return "its rank is not its input's";
    for (int axis = 0; axis < inner->rank; axis++)
        if (!within(node->padding.before[axis], 0,
                    node->shape.extents[axis] - inner->extents[axis]))
            return "its input does not lie inside it";
    return NULL;
}

static const char *check_elementwise(const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (!gpnpu_shape_equal(&node->inputs[i]->shape, &node->shape))
            return "an input has another shape";
    return NULL;
}

static const char *check_reduce(const Node *node) {
    const GpnpuShape *whole = &node->inputs[0]->shape;
    bool leads =
        node->shape.rank <= whole->rank && has_extents(node, node->shape.rank, whole->extents);
    return leads ? NULL : "its shape is not the start of its input's";
}

const char *product_check(Operation operation, const Node *image, const Node *weights,
                          const Product *product) {
    const int64_t *in = image->shape.extents, *kernel = weights->shape.extents;
    bool conv = operation == OP_CONV;
    int rank = conv ? 4 : 3;
    if (image->shape.rank != rank || weights->shape.rank != rank)
        return conv ? "a conv's inputs have 4 axes" : "a matmul's inputs have 3 axes";
    const int64_t counts[] = {product->members,   product->groups,      product->stride[0],
                              product->stride[1], product->dilation[0], product->dilation[1],
                              product->pool[0],   product->pool[1]};
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        if (!is_count(counts[i]))
            return "a stride, dilation, pool or count is out of range";
        if (!conv && i > 0 && counts[i] != 1)
            return "a matmul has no stride, dilation, groups or pool";
    }
    if (product->members > PRODUCT_MAX_MEMBERS)
        return "it combines too many members";
    if (in[rank - 1] != kernel[rank - 1] * product->groups || (!conv && in[0] != kernel[0]))
        return "its weights do not match its input";
    if (kernel[!conv] % (product->groups * product->members))
        return "its channels do not divide into its groups or members";
    if (product->members > 1 && (product->groups > 1 || (!conv && in[0] > 1)))
        return "members need one group and one batch";
    if ((product->members > 1 || product->pool[0] * product->pool[1] > 1) &&
        !node_is_constant(weights))
        return "members and pools need constant weights";
    return product->low <= product->high ? NULL : "its low bound is above its high one";
}

static const char *check_product(const Node *node) {
    const char *problem =
        product_check(node->operation, node->inputs[0], node->inputs[1], &node->product);
    if (problem)
        return problem;
    GpnpuShape shape = product_shape(node->inputs[0], node->inputs[1], &node->product);
    return gpnpu_shape_equal(&shape, &node->shape) ? NULL : "its inputs give another shape";
}

static const char *check_gather(const Node *node) {
    const Node *table = node->inputs[0];
    int last = node->shape.rank - 1;
    bool fits = table->shape.rank == 2 && last >= 0 &&
                has_extents(node->inputs[1], last, node->shape.extents) &&
                node->shape.extents[last] == table->shape.extents[1];
    return fits ? NULL : "it needs a table of 2 axes, and makes a row for each index";
}

static const char *check_recurrent(const Node *node) {
    const Recurrence *recurrence = &node->recurrence;
    if (node->shape.rank != 3)
        return "a recurrent layer has 3 axes";
    int64_t steps = node->shape.extents[0] - recurrence->keeps_cell;
    int64_t batch = node->shape.extents[1], units = node->shape.extents[2];
    int64_t width = units * cell_gates(recurrence->cell), state[] = {batch, units};
    if (!has_extents(node->inputs[0], 3, (int64_t[]){steps, batch, width}))
        return "its first input is not steps x batch x gates";
    if (!has_extents(node->inputs[1], 2, (int64_t[]){width, units}) ||
        !node_is_constant(node->inputs[1]))
        return "its weights are not a constant of gates x units";
    if (!has_extents(node->inputs[2], 2, state) ||
        (recurrence->cell == CELL_LSTM && !has_extents(node->inputs[3], 2, state)))
        return "its first state is not batch x units";
    if (recurrence->cell == CELL_GRU &&
        (!has_extents(node->inputs[3], 1, &units) || !node_is_constant(node->inputs[3])))
        return "its recurrent bias is not a constant for each unit";
    return recurrence->keeps_cell && recurrence->cell != CELL_LSTM ? "only an LSTM has a cell"
                                                                   : NULL;
}

static const char *check_operation(const Node *node) {
    if (node->input_count != expected_inputs(node))
        return "it has the wrong number of inputs";
    for (int i = 0; i < node->input_count; i++)
        if (node_elements(node->inputs[i]) == 0)
            return "an input has no elements";
    switch (node->operation) {
    case OP_CONSTANT:
        if (node->block < 0 || node->block > GRAPH_MAX_ELEMENTS)
            return "its blocks have no valid length";
        return node->data ? NULL : "it has no values";
    case OP_VIEW: return check_view(node);
    case OP_CONCAT: return check_concat(node);
    case OP_PAD: return check_pad(node);
    case OP_MAP: return check_elementwise(node);
    case OP_QUANTISE: return node->format.scale > 0 ? check_elementwise(node) : "it has no format";
    case OP_REDUCE: return check_reduce(node);
    case OP_CONV:
    case OP_MATMUL: return check_product(node);
    case OP_GATHER: return check_gather(node);
    case OP_SUPPRESS: return suppression_check(node);
    case OP_RECURRENT: return check_recurrent(node);
    case OP_CUSTOM: return node->custom ? NULL : "it has no kernel";
    default: return NULL;
    }
}

static const char *check_format(const Node *node) {
    const GpnpuFormat *format = &node->format;
    if (format->scale == 0)
        return NULL;
    GpnpuFormat widest = gpnpu_format_plain(format->type, 1);
    if (!(format->scale > 0 && isfinite(format->scale)))
        return "its scale is not a positive number";
    if (format->low < widest.low || format->high > widest.high || format->low > format->high)
        return "its bounds do not fit its type";
    /* Before the quantiser, only pinned nodes have formats that count. */
    int data_inputs = node->operation == OP_GATHER ? 1 : node->input_count;
    for (int i = 0; i < data_inputs && node_only_moves(node); i++) {
        const GpnpuFormat *moved = &node->inputs[i]->format;
        if (moved->scale != 0 && !node->pinned && !node->inputs[i]->pinned &&
            (moved->type != format->type || moved->scale != format->scale ||
             moved->zero_point != format->zero_point))
            return "it moves bytes of another format than its own";
    }
    return NULL;
}

bool node_verify(const Node *node, GError **error) {
    const char *problem = check_shape(node);
    problem = problem ? problem : check_operation(node);
    problem = problem ? problem : check_format(node);
    return !problem ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s %s: %s", node_kind(node), node->name, problem);
}

static bool is_listed_before(const Graph *graph, const Node *node, guint end) {
    return (guint)node->index < end && graph_node(graph, node->index) == node;
}

static bool is_sound_length(const Graph *graph, int index) {
    const GraphOutput *outputs = &g_array_index(graph->outputs, GraphOutput, 0);
    const GraphOutput *length = &outputs[index];
    int results = graph_result_count(graph);
    return index >= results && length->length_of >= 0 && length->length_of < results &&
           length->length_axis >= 0 &&
           length->length_axis < outputs[length->length_of].node->shape.rank &&
           node_elements(length->node) == 1;
}

bool graph_verify(const Graph *graph, GError **error) {
    for (guint index = 0; index < graph->nodes->len; index++) {
        const Node *node = graph->nodes->pdata[index];
        if (node->index != (int)index || graph_find(graph, node->name) != node)
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s has a stale index or name", node->name);
        for (int i = 0; i < node->input_count; i++)
            if (!is_listed_before(graph, node->inputs[i], index))
                return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s comes before its input %s",
                                  node->name, node->inputs[i]->name);
        if (!node_verify(node, error))
            return false;
    }
    for (guint i = 0; i < graph->outputs->len; i++) {
        const GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, i);
        if (!is_listed_before(graph, output->node, graph->nodes->len))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "output %s is not in the graph",
                              output->name);
        if (output->is_length && !is_sound_length(graph, (int)i))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "output %s must be one number, come behind the other outputs, and "
                              "name an axis of one",
                              output->name);
    }
    return graph->outputs->len > 0 ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "the graph has no outputs");
}
