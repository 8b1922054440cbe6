/* A spectrum must hold loud and near-silent frames to the same relative precision, which no one
 * scale can. So each row that enters such a product is divided by a power of two near its peak.
 *
 * The members of the product's family (families.h) stay as they are, and so come to hold mantissas.
 * The exponent returns where the family ends: as a sum under a logarithm, or else as a shift. */
#include "compiler/quantise/prepare/exponent.h"

#include "compiler/graph/bounds.h"
#include "compiler/graph/build.h"
#include "compiler/quantise/nodes.h"
#include "compiler/quantise/prepare/families.h"

#include <math.h>

/* Rows whose peaks are within this ratio would gain less than the exponents cost. */
static const double LEAST_SPREAD = 16;

/* The device takes the logarithm of 0 for that of one step, which is below any greater floor. */
static const double LEAST_FLOOR_ABOVE_ZERO = 1e-11;

/* What it takes to give one family its exponents. */
typedef struct {
    Graph *graph;
    const Family *family;
    const Scaling *scalings;
    Node *shifts;  /* minus each row's exponent */
    Node *factors; /* from 1 to 2: what stretches each shifted row to a peak of 1; or NULL */
    /* The nodes made so far, by the node that they replace. A tensor that is read both straight and
     * transposed is scaled along two axes, so `scaled` has a list with a place for each. */
    GHashTable *scaled, *frames, *resolved;
} Sharer;

static Node *log_below_views(Graph *graph, Node *node) {
    if (node->operation != OP_VIEW)
        return graph_unary(graph, MAP_LOG, node);
    return graph_view(graph, log_below_views(graph, node->inputs[0]), &node->shape, &node->view);
}

void exponents_prepare(Graph *graph) {
    g_autoptr(GHashTable) heirs = g_hash_table_new(NULL, NULL);
    int count = (int)graph->nodes->len;
    GRAPH_EACH_NODE (node, graph) {
        if (!node_is_map(node, MAP_LOG) || node->pinned || node->inputs[0]->operation != OP_VIEW ||
            !floor_of(node_base(node->inputs[0])))
            continue;
        work_beside(graph, node, "early");
        Node *moved = log_below_views(graph, node->inputs[0]);
        g_hash_table_insert(heirs, node, moved);
        hand_over_name(graph, node, moved, ".late");
    }
    graph_replace_uses(graph, heirs, 0, count);
    graph_tidy(graph);
}

/* Of a view that only rearranges each row: the rows' axis in its input. Otherwise -1. */
static int axis_below_view(const Node *node, int axis) {
    if (node->operation != OP_VIEW || node_elements(node) != node_elements(node->inputs[0]))
        return -1;
    for (int a = 0; a < node->inputs[0]->shape.rank; a++)
        if (rows_through_view(node, a) == axis)
            return a;
    return -1;
}

static Node *scale_here(const Sharer *sharer, Node *node, int axis) {
    Graph *graph = sharer->graph;
    double gain = sharer->family->windows.gain;
    Node *scaled = graph_binary(graph, MAP_LDEXP, node,
                                rows_spread(graph, sharer->shifts, &node->shape, axis));
    set_bounds(scaled, -gain, gain);
    if (sharer->factors) {
        scaled = graph_binary(graph, MAP_MUL, scaled,
                              rows_spread(graph, sharer->factors, &node->shape, axis));
        set_bounds(scaled, -gain, gain);
    }
    return scaled;
}

/* Divides the rows by their powers of two, below any movers, so that it fuses with their maps. */
static Node *scale_rows(Sharer *sharer, Node *node, int axis) {
    if (is_zero(node))
        return node;
    Node **by_axis = g_hash_table_lookup(sharer->scaled, node);
    if (!by_axis) {
        by_axis = g_new0(Node *, node->shape.rank);
        g_hash_table_insert(sharer->scaled, node, (void *)by_axis);
    }
    if (by_axis[axis])
        return by_axis[axis];
    int below = axis_below_view(node, axis);
    bool lengthens = rows_only_lengthen(node, axis);
    if (below < 0 && !lengthens)
        return by_axis[axis] = scale_here(sharer, node, axis);
    g_autofree Node **inputs = g_new(Node *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = scale_rows(sharer, node->inputs[i], lengthens ? axis : below);
    return by_axis[axis] = graph_clone(sharer->graph, node, inputs);
}

/* Overlapping windows need different scales, so a conv gets its windows side by side, as pixels. */
static void scale_windows(Sharer *sharer, Node *conv) {
    Graph *graph = sharer->graph;
    const Windows *windows = &sharer->family->windows;
    int64_t length = node_weight_columns(conv);
    Node *frames = g_hash_table_lookup(sharer->frames, conv->inputs[0]);
    if (!frames || frames->shape.extents[2] != length) {
        frames = graph_view(graph, conv->inputs[0], SHAPE(1, windows->rows, length),
                            &(View){0, {0, windows->hop, 1}});
        frames = scale_rows(sharer, frames, 1);
        g_hash_table_insert(sharer->frames, conv->inputs[0], frames);
    }
    GpnpuShape image = conv->shape;
    image.extents[3] = length;
    conv->inputs[0] = graph_reshape(graph, frames, &image);
    conv->inputs[1] =
        graph_constant(graph, SHAPE(node_weight_rows(conv), 1, 1, length), conv->inputs[1]->data);
    conv->product.stride[0] = conv->product.stride[1] = 1;
}

static void scale_products(Sharer *sharer, bool fills_rows) {
    Graph *graph = sharer->graph;
    work_beside(graph, sharer->family->products->pdata[0], "rows");
    Node *peaks = rows_peaks(graph, &sharer->family->windows);
    sharer->shifts = graph_unary(graph, MAP_NEG, graph_unary(graph, MAP_EXPONENT, peaks));
    if (fills_rows) {
        peaks = graph_with_scalar(graph, MAP_MAX,
                                  graph_binary(graph, MAP_LDEXP, peaks, sharer->shifts), 0.5F);
        sharer->factors = graph_binary(graph, MAP_DIV, graph_fill(graph, &peaks->shape, 1), peaks);
    }
    for (guint i = 0; i < sharer->family->products->len; i++) {
        Node *product = sharer->family->products->pdata[i];
        if (product->operation == OP_CONV)
            scale_windows(sharer, product);
        else
            product->inputs[0] = scale_rows(sharer, product->inputs[0], 1);
    }
}

static Node *spread_over(const Sharer *sharer, Node *vector, const Node *mantissas) {
    return rows_spread(sharer->graph, vector, &mantissas->shape,
                       sharer->scalings[mantissas->index].axis);
}

/* What the logarithm of a node's mantissas lacks. */
static Node *log_of_scales(const Sharer *sharer, const Node *mantissas) {
    Graph *graph = sharer->graph;
    float degree = (float)sharer->scalings[mantissas->index].degree;
    if (!sharer->factors)
        return graph_with_scalar(graph, MAP_MUL, spread_over(sharer, sharer->shifts, mantissas),
                                 -degree * (float)M_LN2);
    Node *logs = graph_with_scalar(graph, MAP_MUL, sharer->shifts, (float)M_LN2);
    logs = graph_binary(graph, MAP_ADD, graph_unary(graph, MAP_LOG, sharer->factors), logs);
    return spread_over(sharer, graph_with_scalar(graph, MAP_MUL, logs, -degree), mantissas);
}

/* The real values of a member. */
static Node *resolve(Sharer *sharer, Node *node) {
    Node *resolved = g_hash_table_lookup(sharer->resolved, node);
    if (resolved)
        return resolved;
    Graph *graph = sharer->graph;
    int degree = sharer->scalings[node->index].degree;
    work_beside(graph, node, "shifted");
    resolved = node;
    for (int d = 0; sharer->factors && d < degree; d++)
        resolved =
            graph_binary(graph, MAP_DIV, resolved, spread_over(sharer, sharer->factors, node));
    Node *exponents = graph_with_scalar(graph, MAP_MUL, spread_over(sharer, sharer->shifts, node),
                                        (float)-degree);
    resolved = graph_binary(graph, MAP_LDEXP, resolved, exponents);
    g_hash_table_insert(sharer->resolved, node, resolved);
    return resolved;
}

/* With y = log m + k log 2, log(m 2^k + c) = log c + softplus(y - log c). That holds for m = 0. */
static void resolve_log(const Sharer *sharer, Node *log) {
    Node *mantissas = argument_of_log(log);
    Graph *graph = sharer->graph;
    const Node *sum = log->inputs[0];
    work_beside(graph, log, "terms");
    Node *first = graph_unary(graph, MAP_LOG, mantissas);
    Node *second = log_of_scales(sharer, mantissas);
    MapFunction function = MAP_ADD;
    if (sum != mantissas) {
        first = graph_binary(graph, MAP_ADD, first, second);
        if (bounds_of_constant(node_base(floor_of(sum))).low < LEAST_FLOOR_ABOVE_ZERO)
            first = graph_map(graph, MAP_SELECT, mantissas, first,
                              graph_fill(graph, &first->shape, LOG_OF_ZERO));
        second = graph_unary(graph, MAP_LOG, floor_of(sum));
        function = sum->function;
        if (function == MAP_ADD)
            first = graph_unary(graph, MAP_SOFTPLUS, graph_binary(graph, MAP_SUB, first, second));
    }
    become_binary(log, function, first, second);
}

static void share(Graph *graph, const Family *family, const Scaling *scalings, bool fills_rows) {
    g_autoptr(GHashTable) scaled = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) frames = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) resolved = g_hash_table_new(NULL, NULL);
    Sharer sharer = {
        graph, family, scalings, .scaled = scaled, .frames = frames, .resolved = resolved};
    scale_products(&sharer, fills_rows);
    /* The logs go first, while their floors still read the mantissas. */
    for (guint i = 0; i < family->logs->len; i++)
        resolve_log(&sharer, family->logs->pdata[i]);
    for (guint i = 0; i < family->exits->len; i++) {
        Node **use = family->exits->pdata[i];
        *use = resolve(&sharer, *use);
    }
    for (guint i = 0; i < family->members->len; i++) {
        Node *member = family->members->pdata[i];
        hand_over_name(graph, member, g_hash_table_lookup(resolved, member), ".mantissa");
        member->mantissas = true;
    }
}

static bool wants_exponents(const Family *family, Calibration *calibration) {
    const Node *first = family->products->pdata[0];
    const Statistics *known = g_hash_table_lookup(calibration, first->name);
    bool rows_are_alike = known && known->row_peaks.high < LEAST_SPREAD * known->row_peaks.low;
    return family->pays && !rows_are_alike;
}

/* Returns whether there were any. */
static bool clear_obstacles(Graph *graph, const Families *families, Calibration *calibration) {
    g_autoptr(GHashTable) heirs = g_hash_table_new(NULL, NULL);
    int count = (int)graph->nodes->len;
    for (guint i = 0; i < families->all->len; i++) {
        const Family *family = families->all->pdata[i];
        if (!wants_exponents(family, calibration))
            continue;
        for (guint k = 0; k < family->obstacles->len; k++)
            g_hash_table_insert(heirs, family->obstacles->pdata[k],
                                unfuse_fixed_terms(graph, family->obstacles->pdata[k]));
    }
    graph_replace_uses(graph, heirs, 0, count);
    return g_hash_table_size(heirs) > 0;
}

/* Returns whether any family got exponents. */
static bool share_all(Graph *graph, const Families *families, Calibration *calibration,
                      bool fills_rows) {
    bool shared = false;
    for (guint i = 0; i < families->all->len; i++) {
        const Family *family = families->all->pdata[i];
        /* A signal that has just turned into mantissas is the wrong one. The next round finds the
         * real values in its place. */
        if (!wants_exponents(family, calibration) || family->windows.signal->mantissas)
            continue;
        share(graph, family, families->scalings, fills_rows);
        shared = true;
    }
    return shared;
}

void exponents_share(Graph *graph, Calibration *calibration, bool fills_rows) {
    for (;;) {
        g_autoptr(Families) families = families_find(graph);
        if (!clear_obstacles(graph, families, calibration) &&
            !share_all(graph, families, calibration, fills_rows))
            return;
        graph_tidy(graph);
    }
}
