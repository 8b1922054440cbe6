/* Gives each computation one spelling, so that the other passes and the back end need know no
 * other: constants are folded and come second, subtracting one is adding, dividing by one is
 * multiplying, a square is a product, and what does nothing is gone. Equal nodes become one. */
#include "compiler/passes/passes.h"

#include "compiler/passes/rewrite.h"

static bool commutes(MapFunction function) {
    return function == MAP_ADD || function == MAP_MUL || function == MAP_MIN ||
           function == MAP_MAX || function == MAP_EQUAL;
}

static Node *respell_power(Graph *graph, Node *x, float exponent) {
    if (exponent == 1)
        return x;
    if (exponent == 0.5F)
        return graph_unary(graph, MAP_SQRT, x);
    if (exponent == -1)
        return graph_binary(graph, MAP_DIV, graph_fill(graph, &x->shape, 1), x);
    if (exponent != 2 && exponent != 3 && exponent != 4)
        return NULL;
    Node *square = graph_binary(graph, MAP_MUL, x, x);
    return exponent == 2 ? square
                         : graph_binary(graph, MAP_MUL, square, exponent == 3 ? x : square);
}

static bool is_neutral(MapFunction function, float y) {
    switch (function) {
    case MAP_ADD:
    case MAP_LDEXP: return y == 0;
    case MAP_MUL:
    case MAP_QUOTIENT:
    case MAP_DIV: return y == 1;
    case MAP_MIN: return y >= G_MAXFLOAT;
    case MAP_MAX: return y <= -G_MAXFLOAT;
    default: return false;
    }
}

static Node *respell_map(Graph *graph, Node *node) {
    MapFunction function = node->function;
    Node *x = node->inputs[0], *y = node->inputs[node->input_count > 1];
    float scalar;
    if (function == MAP_SELECT && node_is_uniform(x, &scalar))
        return node->inputs[scalar != 0 ? 1 : 2];
    if (function == MAP_EQUAL && x == y)
        return graph_fill(graph, &node->shape, 1);
    if (commutes(function) && node_is_constant(x))
        return graph_binary(graph, function, y, x);
    if (node->input_count != 2 || !node_is_constant(y))
        return NULL;
    if (node_is_uniform(y, &scalar) && is_neutral(function, scalar))
        return x;
    if (is_map_with_scalar(node, MAP_POW, &scalar))
        return respell_power(graph, x, scalar);
    if (function == MAP_SUB)
        return graph_binary(graph, MAP_ADD, x, graph_unary(graph, MAP_NEG, y));
    /* A quotient of whole numbers may be about to be truncated, and so has to be exact. */
    if (function == MAP_DIV && !(x->integral && y->integral))
        return graph_binary(graph, MAP_MUL, x,
                            graph_binary(graph, MAP_DIV, graph_fill(graph, &y->shape, 1), y));
    return NULL;
}

/* Whether the node's builder would make something else of it. */
static bool is_unbuilt(const Node *node) {
    if (node->input_count == 0 || node->operation == OP_QUANTISE || node->operation == OP_CUSTOM ||
        node->weights.values)
        return false;
    const Node *first = node->inputs[0];
    bool constant = true, same_size = node_elements(first) == node_elements(node);
    for (int i = 0; i < node->input_count; i++)
        constant &= node_is_constant(node->inputs[i]) && !node_base(node->inputs[i])->pinned;
    switch (node->operation) {
    case OP_VIEW:
        return constant ? node_elements(node) <= node_elements(node_base(node))
                        : gpnpu_shape_equal(&first->shape, &node->shape) &&
                              view_is_dense(&node->shape, &node->view);
    case OP_CONCAT:
    case OP_PAD:
    case OP_REDUCE: return constant || same_size;
    case OP_CONV:
    case OP_MATMUL:
    case OP_RECURRENT:
        return constant ||
               (node_is_constant(node->inputs[1]) && node->inputs[1]->operation == OP_VIEW);
    default: return constant;
    }
}

static Node *respell(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    if (is_unbuilt(node))
        return rebuild(graph, node, node->inputs);
    return node->operation == OP_MAP ? respell_map(graph, node) : NULL;
}

static bool same_floats(const float *first, const float *second, int64_t count) {
    return first && second ? memcmp(first, second, (size_t)count * sizeof(float)) == 0
                           : first == second;
}

static bool same_product(const Node *node, const Product *other) {
    const Product *own = &node->product;
    for (int axis = 0; axis < 2; axis++)
        if (own->stride[axis] != other->stride[axis] || own->pool[axis] != other->pool[axis] ||
            own->dilation[axis] != other->dilation[axis])
            return false;
    return own->groups == other->groups && own->combination == other->combination &&
           own->low == other->low && own->high == other->high &&
           same_floats(own->bias, other->bias, product_channels(node)) &&
           same_floats(own->gain, other->gain, last_extent(node)) &&
           same_floats(own->offset, other->offset, last_extent(node));
}

static bool same_attributes(const Node *first, const Node *second) {
    switch (first->operation) {
    case OP_CONSTANT:
        return same_floats(first->data, second->data, node_elements(first)) &&
               same_floats(first->rest, second->rest, node_elements(first));
    case OP_VIEW:
        return first->view.offset == second->view.offset &&
               view_same_strides(&first->shape, &first->view, &second->view);
    case OP_CONCAT: return first->axis == second->axis;
    case OP_PAD:
        return first->padding.value == second->padding.value &&
               memcmp(first->padding.before, second->padding.before,
                      (size_t)first->shape.rank * sizeof(int64_t)) == 0;
    case OP_MAP: return first->function == second->function;
    case OP_REDUCE: return first->reduction == second->reduction;
    case OP_CONV:
    case OP_MATMUL: return same_product(first, &second->product);
    case OP_QUANTISE: return same_format(&first->format, &second->format);
    default: return first->operation == OP_GATHER || first == second;
    }
}

static gboolean nodes_equal(gconstpointer one, gconstpointer other) {
    const Node *first = one, *second = other;
    if (first->operation != second->operation || first->input_count != second->input_count ||
        !gpnpu_shape_equal(&first->shape, &second->shape))
        return false;
    for (int i = 0; i < first->input_count; i++)
        if (first->inputs[i] != second->inputs[i])
            return false;
    return same_attributes(first, second);
}

static guint node_hash(gconstpointer key) {
    const Node *node = key;
    guint hash = node->operation + (guint)node_elements(node) * 16;
    for (int i = 0; i < node->input_count; i++)
        hash = hash * 31 + (guint)node->inputs[i]->index;
    if (node->operation == OP_VIEW)
        hash = hash * 31 + (guint)node->view.offset;
    if (node->operation == OP_CONSTANT) {
        g_autoptr(GBytes) start =
            g_bytes_new_static(node->data, (size_t)MIN(node_elements(node), 64) * sizeof(float));
        hash ^= g_bytes_hash(start);
    }
    return hash;
}

static Node *find_twin(G_GNUC_UNUSED Graph *graph, Node *node, void *seen) {
    if ((node->pinned && node->operation != OP_QUANTISE) || node->weights.values)
        return NULL;
    Node *twin = g_hash_table_lookup(seen, node);
    /* One that a merged view has just left unused must stay so. */
    if (twin && twin->user_count > 0)
        return twin;
    g_hash_table_add(seen, node);
    return NULL;
}

bool pass_canonicalise(Graph *graph) {
    bool changed = rewrite(graph, respell);
    g_autoptr(GHashTable) seen = g_hash_table_new(node_hash, nodes_equal);
    return rewrite_once(graph, find_twin, seen) || changed;
}
