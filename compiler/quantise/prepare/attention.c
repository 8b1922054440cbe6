/* The two operands of a matmul share 31 bits with the length of its sums. A softmax's rows add up
 * to 1, however long they are, so there both operands can keep all their bits.
 *
 * That still leaves each weight of a long, even row only a few steps. So such a row is scaled to
 * add up to RAISED_SUM instead, or as far as its greatest weight stays within 1, and the matmul's
 * results are scaled back. The factor for that is the row's last element, so that one kernel can
 * make both. */
#include "compiler/quantise/prepare/attention.h"

#include "compiler/graph/bounds.h"
#include "compiler/graph/build.h"
#include "compiler/passes/reading.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

enum {
    LONGEST_PLAIN_ROW = 256, /* whose even weights are 53 dB above their rounding */
    RAISED_SUM = 16,         /* leaves the other operand 12 bits */
};

/* The softmax whose rows are those of the matmul's first operand, or NULL. */
static Node *softmax_under(const Node *matmul, const Bounds *bounds) {
    if (matmul->operation != OP_MATMUL || node_is_constant(matmul->inputs[1]) ||
        matmul->inputs[0]->pinned)
        return NULL;
    const Reading rows = reading_of(matmul->inputs[0]);
    Node *softmax = rows.base;
    if (!reading_is_reshape(&rows) || !node_is_map(softmax, MAP_DIV) || softmax->pinned ||
        !node_takes_own_reduction(softmax, REDUCE_SUM))
        return NULL;
    const Node *total = node_base(softmax->inputs[1]);
    const Interval powers = bounds[softmax->inputs[0]->index].interval;
    const int64_t length = node_weight_columns(matmul);
    return !total->pinned && powers.low >= 0 && powers.high <= 1 &&
                   bounds[total->index].interval.low >= 1 && last_extent(softmax) == length &&
                   node_elements(total) * length == node_elements(softmax)
               ? softmax
               : NULL;
}

static bool may_raise(const Node *matmul, const Node *softmax) {
    const Product *product = &matmul->product;
    return last_extent(softmax) > LONGEST_PLAIN_ROW && softmax->user_count == 1 &&
           matmul->inputs[0]->user_count == 1 && !matmul->pinned && !product->bias &&
           !product->offset && isinf(product->low) && isinf(product->high);
}

/* The raised weights, and behind each row of them the factor that undoes it. */
static Node *raised_rows(Graph *graph, const Node *softmax) {
    const int last = softmax->shape.rank - 1;
    GpnpuShape column = softmax->shape;
    column.extents[last] = 1;
    Node *total = graph_reshape(graph, node_base(softmax->inputs[1]), &column);
    Node *divisor = graph_with_scalar(graph, MAP_MUL, total, 1.0F / RAISED_SUM);
    divisor = graph_with_scalar(graph, MAP_MAX, divisor, 1);
    Node *factor = graph_binary(graph, MAP_DIV, divisor, total);
    Node *weights = graph_binary(graph, MAP_DIV, softmax->inputs[0], divisor);
    set_bounds(factor, 0, 1);
    set_bounds(weights, 0, 1);
    return graph_concat(graph, last, 2, (Node *[]){weights, factor});
}

/* Returns what stands for the matmul. */
static Node *raise_weights(Graph *graph, Node *matmul, const Node *softmax) {
    const int last = softmax->shape.rank - 1;
    const int64_t length = last_extent(softmax), *extents = matmul->shape.extents;
    work_beside(graph, softmax, "raised");
    Node *rows = raised_rows(graph, softmax);
    work_beside(graph, matmul, "raised");
    Node *weights = graph_reshape(graph, graph_slice(graph, rows, last, 0, length, 1),
                                  &matmul->inputs[0]->shape);
    Node *sums = graph_matmul(graph, weights, matmul->inputs[1], &matmul->product);
    sums->row_sum = RAISED_SUM;
    Node *factors = graph_reshape(graph, graph_slice(graph, rows, last, length, 1, 1),
                                  SHAPE(extents[0], extents[1], 1));
    Node *result = graph_binary(graph, MAP_MUL, sums, factors);
    hand_over_name(graph, matmul, result, ".plain");
    return result;
}

void attention_prepare(Graph *graph) {
    g_autofree Bounds *bounds = bounds_of_graph(graph);
    g_autoptr(GHashTable) heirs = g_hash_table_new(NULL, NULL);
    const int count = (int)graph->nodes->len;
    for (int index = 0; index < count; index++) {
        Node *node = graph_node(graph, index);
        const Node *softmax = softmax_under(node, bounds);
        if (softmax && may_raise(node, softmax))
            g_hash_table_insert(heirs, node, raise_weights(graph, node, softmax));
        else if (softmax)
            node->row_sum = 1;
    }
    graph_replace_uses(graph, heirs, 0, (int)graph->nodes->len);
    graph_tidy(graph);
}
