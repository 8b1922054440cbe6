/* A value in floating form is two tensors, m and e, that stand for m * exp(e). An exponential is
 * (1, x) for nothing. A product multiplies the one and adds the other, and a sum first brings its
 * terms to their greatest exponent, just as a stable softmax does. Any other tensor is its sign and
 * its logarithm. The logarithm of the result is log m + e, in which nothing is large or small. */
#include "compiler/quantise/prepare/floating.h"

#include "compiler/graph/bounds.h"
#include "compiler/passes/layer.h"
#include "compiler/quantise/nodes.h"
#include "compiler/quantise/prepare/families.h"

#include <math.h>

enum { DEEPEST_SEARCH = 10 };

/* 32 bits, less their headroom, leave enough to a value this far below the greatest. A root has
 * only half of those bits. */
static const double WIDEST_SPAN = 0x1p15, WIDEST_ROOT_SPAN = 0x1p6;

typedef struct {
    Node *mantissa, *exponent;
} Floating;

typedef struct {
    Graph *graph;
    Calibration *calibration;
    const Bounds *bounds;
    GHashTable *forms; /* a Floating for each node that has one so far */
    GHashTable *heirs;
} Rewriter;

/* Sums by such weights cancel, so nothing is gained by keeping their smallest terms. */
static bool has_negative_weights(const Node *node) {
    const Node *weights = node->inputs[1];
    for (int64_t i = 0; weights->operation == OP_CONSTANT && i < node_elements(weights); i++)
        if (weights->data[i] < 0)
            return true;
    return false;
}

/* Whether the node's floating form follows from those of its inputs. */
static bool is_composite(const Node *node) {
    float power = 0;
    if (node->pinned || node->integral || node->mantissas || node->range[0] < node->range[1])
        return false;
    switch (node->operation) {
    case OP_VIEW:
    case OP_CONCAT: return !node_is_constant(node);
    case OP_REDUCE: return node->reduction != REDUCE_ARGMAX && node->reduction != REDUCE_MIN;
    case OP_MATMUL:
        return product_is_linear(&node->product) && !node->product.bias &&
               !has_negative_weights(node);
    case OP_MAP: break;
    default: return false;
    }
    static const bool FOLLOWS[MAP_COUNT] = {
        [MAP_COPY] = true, [MAP_NEG] = true,     [MAP_ABS] = true, [MAP_SQRT] = true,
        [MAP_EXP] = true,  [MAP_SIGMOID] = true, [MAP_ADD] = true, [MAP_SUB] = true,
        [MAP_MUL] = true,  [MAP_DIV] = true,     [MAP_MAX] = true};
    return FOLLOWS[node->function] || is_map_with_scalar(node, MAP_POW, &power);
}

static bool starts_exponent(const Node *node) {
    return node_is_map(node, MAP_EXP) || node_is_map(node, MAP_SIGMOID);
}

/* What can widen a span without limit, and what can double it. */
static bool is_exponential(const Node *node) {
    return starts_exponent(node) || is_reduce(node, REDUCE_PRODUCT);
}

static bool is_multiple(const Node *node) {
    return node_is_map(node, MAP_POW) ||
           ((node_is_map(node, MAP_MUL) || node_is_map(node, MAP_DIV)) &&
            !node_is_constant(node->inputs[1]));
}

/* Whether composite nodes lead to this one from one that passes the test. */
static bool comes_from(const Node *node, bool (*test)(const Node *), int depth) {
    if (!is_composite(node) || depth == 0)
        return false;
    if (test(node) || starts_exponent(node))
        return test(node);
    int inputs = node->operation == OP_MATMUL ? test == is_exponential : MIN(node->input_count, 3);
    for (int i = 0; i < inputs; i++)
        if (comes_from(node->inputs[i], test, depth - 1))
            return true;
    return false;
}

Node *floating_argument(const Node *node) {
    if (node_is_map(node, MAP_LOG) && !node_is_constant(node->inputs[0]))
        return node_base(node->inputs[0]);
    if (node_is_map(node, MAP_DIV) && comes_from(node->inputs[1], is_multiple, DEEPEST_SEARCH))
        return node_base(node->inputs[1]);
    return NULL;
}

static Node *with_bounds(Node *node, double low, double high) {
    if (node->operation == OP_MAP)
        set_bounds(node, low, high);
    return node;
}

static Node *sign_of(Graph *graph, Node *x) {
    Node *zero = graph_fill(graph, &x->shape, 0);
    Node *positive = graph_binary(graph, MAP_LESS, zero, x);
    return graph_binary(graph, MAP_SUB, positive, graph_binary(graph, MAP_LESS, x, zero));
}

static Floating split(const Rewriter *rewriter, Node *x) {
    Graph *graph = rewriter->graph;
    bool is_signed = rewriter->bounds[x->index].interval.low < 0;
    Node *logarithm = graph_unary(graph, MAP_LOG, is_signed ? graph_unary(graph, MAP_ABS, x) : x);
    Node *of_zero = graph_fill(graph, &x->shape, LOG_OF_ZERO);
    Node *exponent = graph_map(graph, MAP_SELECT, x, logarithm, of_zero);
    with_bounds(exponent, LOG_OF_ZERO, -LOG_OF_ZERO);
    return (Floating){is_signed ? sign_of(graph, x) : graph_fill(graph, &x->shape, 1), exponent};
}

/* The mantissa that goes with an exponent no less than its own. */
static Node *aligned(Graph *graph, Floating x, Node *exponent) {
    Node *factor = graph_unary(graph, MAP_EXP, graph_binary(graph, MAP_SUB, x.exponent, exponent));
    with_bounds(factor, 0, 1);
    float one = 0;
    return node_is_uniform(x.mantissa, &one) && one == 1
               ? factor
               : graph_binary(graph, MAP_MUL, factor, x.mantissa);
}

/* Repeats a tensor over the further axes of `shape`. */
static Node *spread_over(Graph *graph, Node *node, const GpnpuShape *shape) {
    View view = view_dense(&node->shape);
    return graph_view(graph, node, shape, &view);
}

static Floating form_of(Rewriter *rewriter, Node *node, int depth);

static Floating form_of_map(Rewriter *rewriter, Node *node, int depth) {
    Graph *graph = rewriter->graph;
    MapFunction function = node->function;
    if (starts_exponent(node)) {
        Node *x = node->inputs[0];
        if (function == MAP_SIGMOID)
            x = graph_unary(graph, MAP_NEG,
                            graph_unary(graph, MAP_SOFTPLUS, graph_unary(graph, MAP_NEG, x)));
        return (Floating){graph_fill(graph, &node->shape, 1), x};
    }
    Floating x = form_of(rewriter, node->inputs[0], depth);
    float power = 0.5F;
    if (function == MAP_SQRT || is_map_with_scalar(node, MAP_POW, &power)) {
        Node *mantissa = function == MAP_SQRT
                             ? graph_unary(graph, MAP_SQRT, x.mantissa)
                             : graph_with_scalar(graph, MAP_POW, x.mantissa, power);
        return (Floating){mantissa, graph_with_scalar(graph, MAP_MUL, x.exponent, power)};
    }
    if (node->input_count == 1)
        return (Floating){graph_unary(graph, function, x.mantissa), x.exponent};
    Floating y = form_of(rewriter, node->inputs[1], depth);
    if (function == MAP_MUL || function == MAP_DIV) {
        Node *mantissa = graph_binary(graph, function, x.mantissa, y.mantissa);
        return (Floating){mantissa, graph_binary(graph, function == MAP_MUL ? MAP_ADD : MAP_SUB,
                                                 x.exponent, y.exponent)};
    }
    Node *exponent = graph_binary(graph, MAP_MAX, x.exponent, y.exponent);
    Node *first = aligned(graph, x, exponent);
    return (Floating){graph_binary(graph, function, first, aligned(graph, y, exponent)), exponent};
}

/* Of a reduction, or of a matmul by its rows. */
static Floating form_of_terms(Rewriter *rewriter, Node *node, int depth) {
    Graph *graph = rewriter->graph;
    Floating x = form_of(rewriter, node->inputs[0], depth);
    const GpnpuShape *terms = &node->inputs[0]->shape;
    int axes = node->operation == OP_MATMUL ? 1 : terms->rank - node->shape.rank;
    if (is_reduce(node, REDUCE_PRODUCT)) {
        Node *sizes =
            graph_with_scalar(graph, MAP_MAX, graph_unary(graph, MAP_ABS, x.mantissa), 0x1p-20F);
        Node *logs = graph_binary(graph, MAP_ADD, graph_unary(graph, MAP_LOG, sizes), x.exponent);
        Node *sign = graph_reduce(graph, REDUCE_PRODUCT, sign_of(graph, x.mantissa), axes);
        return (Floating){sign, graph_reduce(graph, REDUCE_SUM, logs, axes)};
    }
    Node *exponent = graph_reduce(graph, REDUCE_MAX, x.exponent, axes);
    Node *inputs[] = {aligned(graph, x, spread_over(graph, exponent, terms)),
                      node->inputs[node->input_count - 1]};
    Node *mantissa = rebuild(graph, node, inputs);
    return (Floating){mantissa, spread_over(graph, exponent, &node->shape)};
}

static Floating form_of_mover(Rewriter *rewriter, Node *node, int depth) {
    g_autofree Node **mantissas = g_new(Node *, node->input_count);
    g_autofree Node **exponents = g_new(Node *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        Floating input = form_of(rewriter, node->inputs[i], depth);
        mantissas[i] = input.mantissa;
        exponents[i] = input.exponent;
    }
    Node *mantissa = rebuild(rewriter->graph, node, mantissas);
    return (Floating){mantissa, rebuild(rewriter->graph, node, exponents)};
}

/* Only the way back to an exponential or a multiple is worth following. */
static Floating form_of(Rewriter *rewriter, Node *node, int depth) {
    Floating *form = g_hash_table_lookup(rewriter->forms, node);
    if (form)
        return *form;
    bool follows = comes_from(node, is_exponential, depth) ||
                   comes_from(node, is_multiple, depth) ||
                   (is_composite(node) && (node->operation == OP_VIEW || floor_of(node)));
    form = g_new(Floating, 1);
    if (!follows || depth == 0)
        *form = split(rewriter, node);
    else if (node_only_moves(node))
        *form = form_of_mover(rewriter, node, depth - 1);
    else if (node->operation == OP_MAP)
        *form = form_of_map(rewriter, node, depth - 1);
    else
        *form = form_of_terms(rewriter, node, depth - 1);
    g_hash_table_insert(rewriter->forms, node, form);
    return *form;
}

/* Whether an exponential can take it anywhere. Any input may, whatever calibration saw. */
static bool is_unbridled(const Rewriter *rewriter, const Node *node) {
    Interval bounds = rewriter->bounds[node->index].interval;
    return comes_from(node, is_exponential, DEEPEST_SEARCH) &&
           !(bounds.low > 0 && bounds.high <= bounds.low * WIDEST_SPAN);
}

static bool grows_unbridled(const Rewriter *rewriter, const Node *node) {
    return is_unbridled(rewriter, node) &&
           !isfinite(interval_peak(rewriter->bounds[node->index].interval));
}

/* Its floor counts as seen, since it is there for the inputs that reach it. */
static bool needs_floating_logarithm(const Rewriter *rewriter, const Node *node) {
    const Node *argument = node_base(node->inputs[0]), *floor = floor_of(argument);
    Interval span = calibration_of(rewriter->calibration, node)->span;
    if (floor)
        span.low = MIN(span.low, bounds_of_constant(node_base(floor)).low);
    return is_unbridled(rewriter, argument) ||
           (span.high > span.low * WIDEST_SPAN &&
            (floor || comes_from(argument, is_multiple, DEEPEST_SEARCH)));
}

static bool needs_floating_value(const Rewriter *rewriter, const Node *node) {
    if (node_is_map(node, MAP_DIV)) {
        Interval span = calibration_of(rewriter->calibration, node)->span;
        bool of_root = node_is_map(node_base(node->inputs[1]), MAP_SQRT);
        return grows_unbridled(rewriter, node->inputs[1]) ||
               span.high > span.low * (of_root ? WIDEST_ROOT_SPAN : WIDEST_SPAN);
    }
    if (!node_is_map(node, MAP_MUL) || node->inputs[0] == node->inputs[1])
        return false;
    for (int i = 0; i < 2; i++) {
        const Node *factor = node_base(node->inputs[i]);
        if (node_is_map(factor, MAP_DIV) && node_is_constant(factor->inputs[0]) &&
            !node_is_constant(node->inputs[1]) && g_hash_table_contains(rewriter->heirs, factor))
            return true;
    }
    return grows_unbridled(rewriter, node->inputs[0]) && grows_unbridled(rewriter, node->inputs[1]);
}

static Node *rewritten(Rewriter *rewriter, Node *node) {
    Graph *graph = rewriter->graph;
    bool is_logarithm = node_is_map(node, MAP_LOG) && !node->pinned;
    if (is_logarithm ? !needs_floating_logarithm(rewriter, node)
                     : !is_composite(node) || !needs_floating_value(rewriter, node))
        return NULL;
    work_beside(graph, node, "floating");
    if (is_logarithm) {
        Floating x = form_of(rewriter, node->inputs[0], DEEPEST_SEARCH);
        return graph_binary(graph, MAP_ADD, graph_unary(graph, MAP_LOG, x.mantissa), x.exponent);
    }
    Floating x = form_of_map(rewriter, node, DEEPEST_SEARCH);
    Node *value = graph_binary(graph, MAP_MUL, graph_unary(graph, MAP_EXP, x.exponent), x.mantissa);
    Bounds known = rewriter->bounds[node->index];
    bool is_known = known.low == BOUND_REACHED && known.high == BOUND_REACHED;
    return is_known ? with_bounds(value, known.interval.low, known.interval.high) : value;
}

static bool is_floor(const float *terms, int64_t count, double most) {
    for (int64_t i = 0; terms && i < count; i++)
        if (!(terms[i] > 0 && terms[i] < most))
            return false;
    return terms != NULL;
}

void floating_unfuse_floors(Graph *graph, Calibration *calibration) {
    g_autoptr(GHashTable) heirs = g_hash_table_new(NULL, NULL);
    int count = (int)graph->nodes->len;
    for (int index = 0; index < count; index++) {
        const Node *node = graph_node(graph, index);
        Node *layer = node_is_map(node, MAP_LOG) ? node_base(node->inputs[0]) : NULL;
        if (!layer || !node_is_product(layer) || layer->pinned || layer->mantissas ||
            g_hash_table_contains(heirs, layer))
            continue;
        const Product *product = &layer->product;
        double most = calibration_of(calibration, node)->span.high / WIDEST_SPAN;
        bool buried =
            product->bias && (product->members > 1 || product->gain || is_sum_of_squares(layer));
        if (!buried && (is_floor(product->bias, last_extent(layer), most) ||
                        is_floor(product->offset, last_extent(layer), most) ||
                        is_floor(&product->low, 1, most)))
            g_hash_table_insert(heirs, layer, unfuse_fixed_terms(graph, layer));
    }
    graph_replace_uses(graph, heirs, 0, count);
    graph_tidy(graph);
}

void floating_rewrite(Graph *graph, Calibration *calibration) {
    g_autofree Bounds *bounds = bounds_of_graph(graph);
    g_autoptr(GHashTable) forms = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) heirs = g_hash_table_new(NULL, NULL);
    Rewriter rewriter = {graph, calibration, bounds, forms, heirs};
    int count = (int)graph->nodes->len;
    for (int index = 0; index < count; index++) {
        Node *node = graph_node(graph, index), *heir = rewritten(&rewriter, node);
        if (heir)
            g_hash_table_insert(heirs, node, heir);
    }
    for (int index = 0; index < count; index++) {
        Node *node = graph_node(graph, index), *heir = g_hash_table_lookup(heirs, node);
        if (heir)
            hand_over_name(graph, node, heir, ".fixed");
    }
    graph_replace_uses(graph, heirs, 0, (int)graph->nodes->len);
    graph_tidy(graph);
}
