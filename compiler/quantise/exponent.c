/* A spectrum must hold loud and near-silent frames to the same relative precision, which no one
 * scale can. So each row that enters such a product is divided by a power of two near its peak.
 *
 * Whatever follows is homogeneous for a while: scaling a row by s scales the result by s^degree,
 * where a square doubles the degree and a root halves it. Those nodes stay as they are and hold
 * mantissas. The exponent returns where that ends: as a sum under a logarithm, or else as a shift.
 */
#include "compiler/quantise/exponent.h"

#include "compiler/graph/build.h"
#include "compiler/graph/reference.h"
#include "compiler/quantise/nodes.h"
#include "compiler/quantise/rows.h"
#include "compiler/quantise/runs.h"

#include <math.h>

enum { MEASURED_RUNS = 8, QUIET_PERCENTILE = 5, HIGHEST_DEGREE = 4 };
/* Rows whose peaks are within this ratio would gain less than the exponents cost. */
static const double LEAST_SPREAD = 16;

/* How a node follows the scale of the rows. A degree of 0 means that it holds plain values. */
typedef struct {
    int degree, axis;
} Scaling;

/* Products that read the same windows, such as a spectrum's real and imaginary parts. */
typedef struct {
    Graph *graph;
    Windows windows;
    GPtrArray *products;
    int first, end;   /* the indices that its mantissas and all their users lie between */
    GArray *scalings; /* a Scaling for each of those */
    bool pays;

    Node *shifts;  /* minus each row's exponent */
    Node *factors; /* from 1 to 2: what stretches each shifted row to a peak of 1; or NULL */
    GHashTable *scaled, *resolved; /* the nodes made so far, by the node that they replace */
} Family;

static void family_clear(Family *family) {
    g_clear_pointer(&family->products, g_ptr_array_unref);
    g_clear_pointer(&family->scalings, g_array_unref);
    g_clear_pointer(&family->scaled, g_hash_table_unref);
    g_clear_pointer(&family->resolved, g_hash_table_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Family, family_clear)

static Scaling scaling_of(const Family *family, const Node *node) {
    if (node->index < family->first || node->index >= family->end)
        return (Scaling){0};
    return g_array_index(family->scalings, Scaling, node->index - family->first);
}

static bool is_zero(const Node *node) {
    float value = 0;
    return node_is_uniform(node, &value) && value == 0;
}

static bool all_zero(const float *values, int64_t count) {
    for (int64_t i = 0; values && i < count; i++)
        if (values[i] != 0)
            return false;
    return true;
}

static bool has_bias(const Node *node) {
    return !all_zero(node->product.bias, product_channels(node));
}

/* Whether anything that is fused behind a product fails to scale with its input. */
static bool has_fixed_terms(const Node *node) {
    const Product *product = &node->product;
    return has_bias(node) ||
           !all_zero(product->offset, node->shape.extents[node->shape.rank - 1]) ||
           (isfinite(product->low) && product->low != 0) || isfinite(product->high);
}

/* The degree of a product's result, or 0. The epsilon of a power may have been fused into it, and
 * can come out again unless it is a bias with other steps behind it. */
static int degree_of_product(const Node *node, int input_degree) {
    if (!node_is_product(node) || !has_constant_weights(node) || node->pinned)
        return 0;
    const Product *product = &node->product;
    int degree = input_degree * (is_sum_of_squares(node) ? 2 : 1);
    bool buried =
        has_bias(node) && (product->members > 1 || is_sum_of_squares(node) || product->gain);
    return buried || (has_fixed_terms(node) && degree < 2) ? 0 : degree;
}

static Scaling scaling_of_product(const Node *node, Scaling input) {
    int axis = input.axis;
    bool keeps_rows = axis < node->shape.rank - 1 &&
                      node->shape.extents[axis] == node->inputs[0]->shape.extents[axis];
    return (Scaling){keeps_rows ? degree_of_product(node, input.degree) : 0, axis};
}

/* The scaling that all inputs but the zeros have, if they agree. */
static Scaling common_scaling(const Family *family, const Node *node) {
    Scaling common = {0};
    for (int i = 0; i < node->input_count; i++) {
        Scaling input = scaling_of(family, node->inputs[i]);
        if (!input.degree && is_zero(node->inputs[i]))
            continue;
        if (!input.degree ||
            (common.degree && (common.degree != input.degree || common.axis != input.axis)))
            return (Scaling){0};
        common = input;
    }
    return common;
}

static Scaling raised(Scaling base, float power) {
    float degree = (float)base.degree * power;
    bool whole = degree == rintf(degree) && degree > 0 && degree <= HIGHEST_DEGREE;
    return (Scaling){whole ? (int)degree : 0, base.axis};
}

static Scaling scaling_of_map(const Family *family, const Node *node) {
    Scaling x = scaling_of(family, node->inputs[0]);
    float power = 0;
    switch (node->function) {
    case MAP_COPY:
    case MAP_NEG:
    case MAP_ABS:
    case MAP_ADD:
    case MAP_SUB:
    case MAP_MIN:
    case MAP_MAX: return common_scaling(family, node);
    case MAP_SQRT: return raised(x, 0.5F);
    case MAP_POW: return raised(x, node_is_uniform(node->inputs[1], &power) ? power : 0);
    case MAP_DIV: return raised(x, node_is_constant(node->inputs[1]));
    case MAP_MUL:
        if (node_is_constant(node->inputs[0]))
            return scaling_of(family, node->inputs[1]);
        return node_is_constant(node->inputs[1]) ? x : raised(common_scaling(family, node), 2);
    default: return (Scaling){0};
    }
}

static Scaling scaling_of_node(const Family *family, const Node *node) {
    Scaling plain = {0};
    Scaling common = node->pinned ? plain : common_scaling(family, node);
    if (node->pinned || node->input_count == 0)
        return plain;
    if (node->operation == OP_MAP)
        return scaling_of_map(family, node);
    Scaling first = scaling_of(family, node->inputs[0]);
    if (node_is_product(node))
        return first.degree ? scaling_of_product(node, first) : plain;
    if (!common.degree)
        return plain;
    int axis = common.axis;
    switch (node->operation) {
    case OP_VIEW:
        common.axis = rows_through_view(node, axis);
        return common.axis < 0 ? plain : common;
    case OP_CONCAT: return node->axis == axis ? plain : common;
    case OP_PAD:
        return node->padding.value == 0 &&
                       node->shape.extents[axis] == node->inputs[0]->shape.extents[axis]
                   ? common
                   : plain;
    case OP_REDUCE:
        return axis < node->shape.rank && node->reduction != REDUCE_PRODUCT &&
                       node->reduction != REDUCE_ARGMAX
                   ? common
                   : plain;
    default: return plain;
    }
}

/* The positive constant in log(x + c) or log(max(x, c)), or NULL. */
static Node *floor_of(const Node *sum) {
    if (sum->pinned || !(node_is_map(sum, MAP_ADD) || node_is_map(sum, MAP_MAX)))
        return NULL;
    Node *constant = sum->inputs[node_is_constant(sum->inputs[0]) ? 0 : 1];
    if (!node_is_constant(constant))
        return NULL;
    const Node *base = node_base(constant);
    for (int64_t i = node_elements(base); i-- > 0;)
        if (!(base->data[i] > 0))
            return NULL;
    return constant;
}

/* What a logarithm is of, without its floor. */
static Node *argument_of_log(const Node *node) {
    Node *sum = node->inputs[0];
    const Node *floor = floor_of(sum);
    return floor ? sum->inputs[sum->inputs[0] == floor] : sum;
}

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

/* Exponents pay where small values will count as much as large ones. */
static bool needs_small_values(const Family *family, const Node *node) {
    if (node_is_map(node, MAP_LOG))
        return scaling_of(family, argument_of_log(node)).degree > 0;
    return (node_is_product(node) || node_is_map(node, MAP_SQRT)) &&
           scaling_of(family, node->inputs[0]).degree > 1;
}

/* Whether it holds mantissas, or puts a floor under them that a logarithm may follow. */
static bool leads_on(const Family *family, const Node *node) {
    if (scaling_of(family, node).degree)
        return true;
    return floor_of(node) && (scaling_of(family, node->inputs[0]).degree ||
                              scaling_of(family, node->inputs[1]).degree);
}

static bool may_start_family(const Node *node, Windows *windows) {
    return degree_of_product(node, 1) > 0 && !node->weights.values &&
           !node_base(node->inputs[0])->pinned && !node_is_constant(node->inputs[0]) &&
           rows_find_windows(node, windows) && windows->rows > 1 && !node->inputs[0]->integral;
}

static int row_axis(const Node *product) {
    return product->operation == OP_CONV && product->shape.extents[1] == 1 ? 2 : 1;
}

/* Finds the family that `first` starts and follows its rows. `taken` has the nodes of earlier ones.
 */
static bool family_find(Family *family, Graph *graph, Node *first, GHashTable *taken) {
    *family = (Family){.graph = graph, .first = first->index, .end = first->index};
    if (g_hash_table_contains(taken, first) || !may_start_family(first, &family->windows))
        return false;
    family->products = g_ptr_array_new();
    family->scalings = g_array_new(false, true, sizeof(Scaling));
    int open_uses = 0; /* of mantissas; the search ends with them */
    for (Node *node = first; node && (node == first || open_uses > 0);
         node = graph_node(graph, node->index + 1)) {
        g_array_set_size(family->scalings, ++family->end - family->first);
        for (int i = 0; i < node->input_count; i++)
            open_uses -= leads_on(family, node->inputs[i]);
        if (g_hash_table_contains(taken, node))
            continue;
        family->pays |= needs_small_values(family, node);
        Scaling *scaling = &g_array_index(family->scalings, Scaling, node->index - family->first);
        *scaling = scaling_of_node(family, node);
        Windows windows;
        if (!scaling->degree && may_start_family(node, &windows) &&
            rows_join_windows(&family->windows, &windows)) {
            *scaling = (Scaling){degree_of_product(node, 1), row_axis(node)};
            g_ptr_array_add(family->products, node);
        }
        open_uses += leads_on(family, node) ? node->user_count : 0;
        if (scaling->degree)
            g_hash_table_add(taken, node);
    }
    return family->pays;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's type lets it change the values */
static void collect_row_peaks(void *peaks_by_product, const Node *node, float *values) {
    GArray *peaks = g_hash_table_lookup(peaks_by_product, node);
    int64_t length = peaks ? node->shape.extents[node->shape.rank - 1] : 0;
    for (int64_t row = peaks ? node_elements(node) / length : 0; row-- > 0;) {
        float peak = 0;
        for (int64_t i = 0; i < length; i++)
            peak = MAX(peak, fabsf(values[row * length + i]));
        peak = is_sum_of_squares(node) ? sqrtf(peak) : peak;
        if (peak > 0 && isfinite(peak))
            g_array_append_val(peaks, peak);
    }
}

static int compare_floats(const void *first, const void *second) {
    return (*(const float *)first > *(const float *)second) -
           (*(const float *)first < *(const float *)second);
}

bool exponents_measure(Calibration *calibration, const Graph *graph, const GPtrArray *runs,
                       GError **error) {
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) peaks_by_product =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    const Node *last = NULL;
    GRAPH_EACH_NODE (node, graph) {
        g_auto(Family) family;
        if (family_find(&family, (Graph *)graph, node, taken)) {
            g_hash_table_insert(peaks_by_product, node, g_array_new(false, false, sizeof(float)));
            last = node;
        }
    }
    ReferenceHooks hooks = {.visit = collect_row_peaks, .user = peaks_by_product};
    int count = last ? MIN((int)runs->len, MEASURED_RUNS) : 0;
    for (int r = 0; r < count; r++) {
        g_autoptr(Reference) run = reference_start(graph, runs_sample(runs, r, count));
        if (!reference_advance(run, graph_node(graph, last->index + 1), &hooks, error))
            return false;
    }
    GRAPH_EACH_NODE (node, graph) {
        GArray *peaks = g_hash_table_lookup(peaks_by_product, node);
        if (!peaks || peaks->len == 0)
            continue;
        g_array_sort(peaks, compare_floats);
        calibration_entry(calibration, node->name)->row_peaks =
            (Interval){g_array_index(peaks, float, peaks->len / 100 * QUIET_PERCENTILE),
                       g_array_index(peaks, float, peaks->len - 1)};
    }
    return true;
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

/* Divides the rows by their powers of two, below any movers, so that it fuses with their maps. */
static Node *scale_rows(Family *family, Node *node, int axis) {
    if (is_zero(node))
        return node;
    Node *scaled = g_hash_table_lookup(family->scaled, node);
    if (scaled)
        return scaled;
    int below = axis_below_view(node, axis);
    bool joins_rows =
        (node->operation == OP_CONCAT || (node->operation == OP_PAD && node->padding.value == 0)) &&
        node->shape.extents[axis] == node->inputs[0]->shape.extents[axis];
    if (below >= 0 || joins_rows) {
        g_autofree Node **inputs = g_new(Node *, node->input_count);
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = scale_rows(family, node->inputs[i], joins_rows ? axis : below);
        scaled = graph_clone(family->graph, node, inputs);
    } else {
        scaled = graph_binary(family->graph, MAP_LDEXP, node,
                              rows_spread(family->graph, family->shifts, &node->shape, axis));
        set_bounds(scaled, -family->windows.gain, family->windows.gain);
        if (family->factors) {
            scaled = graph_binary(family->graph, MAP_MUL, scaled,
                                  rows_spread(family->graph, family->factors, &node->shape, axis));
            set_bounds(scaled, -family->windows.gain, family->windows.gain);
        }
    }
    g_hash_table_insert(family->scaled, node, scaled);
    return scaled;
}

/* Overlapping windows need different scales, so a conv gets its windows side by side, as pixels. */
static void scale_windows(Family *family, Node *conv) {
    Graph *graph = family->graph;
    const Windows *windows = &family->windows;
    int64_t length = node_weight_columns(conv);
    Node *frames = g_hash_table_lookup(family->scaled, conv->inputs[0]);
    if (!frames || frames->shape.extents[2] != length) {
        frames = graph_view(graph, conv->inputs[0], SHAPE(1, windows->rows, length),
                            &(View){0, {0, windows->hop, 1}});
        frames = scale_rows(family, frames, 1);
        g_hash_table_insert(family->scaled, conv->inputs[0], frames);
    }
    GpnpuShape image = conv->shape;
    image.extents[3] = length;
    conv->inputs[0] = graph_reshape(graph, frames, &image);
    conv->inputs[1] =
        graph_constant(graph, SHAPE(node_weight_rows(conv), 1, 1, length), conv->inputs[1]->data);
    conv->product.stride[0] = conv->product.stride[1] = 1;
}

static void scale_products(Family *family, bool fills_rows) {
    Graph *graph = family->graph;
    work_beside(graph, family->products->pdata[0], "rows");
    Node *peaks = rows_peaks(graph, &family->windows);
    family->shifts = graph_unary(graph, MAP_NEG, graph_unary(graph, MAP_EXPONENT, peaks));
    if (fills_rows) {
        peaks = graph_with_scalar(graph, MAP_MAX,
                                  graph_binary(graph, MAP_LDEXP, peaks, family->shifts), 0.5F);
        family->factors = graph_binary(graph, MAP_DIV, graph_fill(graph, &peaks->shape, 1), peaks);
    }
    for (guint i = 0; i < family->products->len; i++) {
        Node *product = family->products->pdata[i];
        if (product->operation == OP_CONV)
            scale_windows(family, product);
        else
            product->inputs[0] = scale_rows(family, product->inputs[0], 1);
    }
}

static Node *spread_over(const Family *family, Node *vector, const Node *mantissas) {
    return rows_spread(family->graph, vector, &mantissas->shape,
                       scaling_of(family, mantissas).axis);
}

/* What the logarithm of a node's mantissas lacks. */
static Node *log_of_scales(const Family *family, const Node *mantissas) {
    Graph *graph = family->graph;
    float degree = (float)scaling_of(family, mantissas).degree;
    if (!family->factors)
        return graph_with_scalar(graph, MAP_MUL, spread_over(family, family->shifts, mantissas),
                                 -degree * (float)M_LN2);
    Node *logs = graph_binary(graph, MAP_ADD, graph_unary(graph, MAP_LOG, family->factors),
                              graph_with_scalar(graph, MAP_MUL, family->shifts, (float)M_LN2));
    return spread_over(family, graph_with_scalar(graph, MAP_MUL, logs, -degree), mantissas);
}

/* The real values of a node, under its old name. */
static Node *resolve(Family *family, Node *node) {
    if (!scaling_of(family, node).degree)
        return node;
    Node *resolved = g_hash_table_lookup(family->resolved, node);
    if (!resolved) {
        Graph *graph = family->graph;
        work_beside(graph, node, "shifted");
        resolved = node;
        for (int d = 0; family->factors && d < scaling_of(family, node).degree; d++)
            resolved =
                graph_binary(graph, MAP_DIV, resolved, spread_over(family, family->factors, node));
        Node *exponents =
            graph_with_scalar(graph, MAP_MUL, spread_over(family, family->shifts, node),
                              (float)-scaling_of(family, node).degree);
        resolved = graph_binary(graph, MAP_LDEXP, resolved, exponents);
        g_hash_table_insert(family->resolved, node, resolved);
    }
    return resolved;
}

/* With y = log m + k log 2, log(m 2^k + c) = log c + softplus(y - log c). That holds for m = 0. */
static void resolve_log(Family *family, Node *log, Node *mantissas) {
    Graph *graph = family->graph;
    const Node *sum = log->inputs[0];
    work_beside(graph, log, "terms");
    Node *first = graph_unary(graph, MAP_LOG, mantissas);
    Node *second = log_of_scales(family, mantissas);
    MapFunction function = MAP_ADD;
    if (sum != mantissas) {
        first = graph_binary(graph, MAP_ADD, first, second);
        second = graph_unary(graph, MAP_LOG, floor_of(sum));
        function = sum->function;
        if (function == MAP_ADD)
            first = graph_unary(graph, MAP_SOFTPLUS, graph_binary(graph, MAP_SUB, first, second));
    }
    become_binary(log, function, first, second);
}

static void resolve_users(Family *family) {
    Graph *graph = family->graph;
    for (int index = family->end; index-- > family->first;) { /* a log before its floor */
        Node *node = graph_node(graph, index);
        if (node_is_map(node, MAP_LOG) && scaling_of(family, argument_of_log(node)).degree)
            resolve_log(family, node, argument_of_log(node));
        else if (!scaling_of(family, node).degree)
            for (int i = 0; i < node->input_count; i++)
                node->inputs[i] = resolve(family, node->inputs[i]);
    }
    for (guint i = 0; i < graph->outputs->len; i++) {
        GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, i);
        output->node = resolve(family, output->node);
    }
}

static Node *unfuse_terms(Graph *graph, Node *node, float **terms) {
    g_autofree float *values = g_steal_pointer(terms);
    const GpnpuShape *channels = SHAPE(node->shape.extents[node->shape.rank - 1]);
    if (all_zero(values, channels->extents[0]))
        return node;
    return graph_binary(graph, MAP_ADD, node, graph_constant(graph, channels, values));
}

/* Moves the first fixed terms that the rows meet into maps. Returns whether there were any. */
static bool unfuse_next(const Family *family) {
    Graph *graph = family->graph;
    for (int index = family->first; index < family->end; index++) {
        Node *node = graph_node(graph, index);
        if (!scaling_of(family, node).degree || !node_is_product(node) || !has_fixed_terms(node))
            continue;
        Product *product = &node->product;
        work_beside(graph, node, "terms");
        Node *result =
            unfuse_terms(graph, unfuse_terms(graph, node, &product->bias), &product->offset);
        if (isfinite(product->low))
            result = graph_with_scalar(graph, MAP_MAX, result, product->low);
        if (isfinite(product->high))
            result = graph_with_scalar(graph, MAP_MIN, result, product->high);
        product->low = -INFINITY;
        product->high = INFINITY;
        g_autoptr(GHashTable) heirs = g_hash_table_new(NULL, NULL);
        g_hash_table_insert(heirs, node, result);
        graph_replace_uses(graph, heirs, family->first, family->end);
        hand_over_name(graph, node, result, ".dots");
        return true;
    }
    return false;
}

static void rewrite(Family *family, bool fills_rows, GHashTable *settled) {
    family->scaled = g_hash_table_new(NULL, NULL);
    family->resolved = g_hash_table_new(NULL, NULL);
    scale_products(family, fills_rows);
    resolve_users(family);
    for (int index = family->first; index < family->end; index++) {
        Node *node = graph_node(family->graph, index);
        if (!scaling_of(family, node).degree)
            continue;
        hand_over_name(family->graph, node, g_hash_table_lookup(family->resolved, node),
                       MANTISSA_SUFFIX);
        g_hash_table_add(settled, g_strdup(node->name));
    }
}

static bool rows_are_alike(Calibration *calibration, const Node *product) {
    const Statistics *statistics = g_hash_table_lookup(calibration, product->name);
    return statistics && statistics->row_peaks.high < LEAST_SPREAD * statistics->row_peaks.low;
}

/* Makes one change to each family, and returns whether there was any left to make. It stops at a
 * family that starts among the nodes of a changed one, whose user counts are out of date. `settled`
 * names the nodes that have exponents. */
static bool share_sweep(Graph *graph, Calibration *calibration, bool fills_rows,
                        GHashTable *settled) {
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    GRAPH_EACH_NODE (node, graph)
        if (g_hash_table_contains(settled, node->name))
            g_hash_table_add(taken, node);
    int changed_end = 0;
    GRAPH_EACH_NODE (node, graph) {
        g_auto(Family) family;
        bool pays = family_find(&family, graph, node, taken);
        if (family.products && family.first < changed_end)
            break;
        if (!pays || rows_are_alike(calibration, node))
            continue;
        if (!unfuse_next(&family))
            rewrite(&family, fills_rows, settled);
        changed_end = family.end;
    }
    return changed_end > 0;
}

void exponents_share(Graph *graph, Calibration *calibration, bool fills_rows) {
    g_autoptr(GHashTable) settled = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    while (share_sweep(graph, calibration, fills_rows, settled))
        graph_tidy(graph);
}
