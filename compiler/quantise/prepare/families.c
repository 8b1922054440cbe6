/* Finds every family in one walk over the graph.
 *
 * What follows a product without a bias is homogeneous for a while: scaling a row by s scales the
 * result by s^degree, where a square doubles the degree and a root halves it. So each node's
 * scaling follows from those of its inputs, and a product that has none may start a family. */
#include "compiler/quantise/prepare/families.h"

#include "compiler/quantise/nodes.h"

#include <math.h>

enum { HIGHEST_DEGREE = 4 };

static const Scaling PLAIN = {0};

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
    return buried || (has_fixed_terms(node) && degree < 2) || degree > HIGHEST_DEGREE ? 0 : degree;
}

static Scaling scaling_of_product(const Node *node, Scaling rows) {
    bool keeps_rows = rows.degree && rows.axis < node->shape.rank - 1 &&
                      node->shape.extents[rows.axis] == node->inputs[0]->shape.extents[rows.axis];
    rows.degree = keeps_rows ? degree_of_product(node, rows.degree) : 0;
    return rows;
}

/* The scaling that all inputs but the zeros have, if they agree. */
static Scaling common_scaling(const Scaling *scalings, const Node *node) {
    Scaling common = PLAIN;
    for (int i = 0; i < node->input_count; i++) {
        Scaling input = scalings[node->inputs[i]->index];
        if (!input.degree && is_zero(node->inputs[i]))
            continue;
        bool differs = common.family != input.family || common.degree != input.degree ||
                       common.axis != input.axis;
        if (!input.degree || (common.degree && differs))
            return PLAIN;
        input.obstructed |= common.obstructed;
        common = input;
    }
    return common;
}

static Scaling raised(Scaling base, float power) {
    float degree = (float)base.degree * power;
    bool whole = degree == rintf(degree) && degree > 0 && degree <= HIGHEST_DEGREE;
    base.degree = whole ? (int)degree : 0;
    return base;
}

static Scaling scaling_of_map(const Scaling *scalings, const Node *node) {
    Scaling x = scalings[node->inputs[0]->index];
    float power = 0;
    switch (node->function) {
    case MAP_COPY:
    case MAP_NEG:
    case MAP_ABS:
    case MAP_ADD:
    case MAP_SUB:
    case MAP_MIN:
    case MAP_MAX: return common_scaling(scalings, node);
    case MAP_SQRT: return raised(x, 0.5F);
    case MAP_POW: return node_is_uniform(node->inputs[1], &power) ? raised(x, power) : PLAIN;
    case MAP_DIV: return node_is_constant(node->inputs[1]) ? x : PLAIN;
    case MAP_MUL:
        if (node_is_constant(node->inputs[0]))
            return scalings[node->inputs[1]->index];
        return node_is_constant(node->inputs[1]) ? x : raised(common_scaling(scalings, node), 2);
    default: return PLAIN;
    }
}

/* The node's axis whose rows come from those of its inputs' `axis` alone, and scale with them; or
 * -1. */
static int axis_of_rows(const Node *node, int axis) {
    if (node->operation == OP_VIEW)
        return rows_through_view(node, axis);
    if (node->operation != OP_REDUCE)
        return rows_only_lengthen(node, axis) ? axis : -1;
    bool scales = node->reduction != REDUCE_PRODUCT && node->reduction != REDUCE_ARGMAX;
    return scales && axis < node->shape.rank ? axis : -1;
}

/* Only a result with a degree means anything. */
static Scaling scaling_of_node(const Scaling *scalings, const Node *node) {
    if (node->pinned)
        return PLAIN;
    if (node->operation == OP_MAP)
        return scaling_of_map(scalings, node);
    if (node_is_product(node))
        return scaling_of_product(node, scalings[node->inputs[0]->index]);
    Scaling common = common_scaling(scalings, node);
    if (common.degree)
        common.axis = axis_of_rows(node, common.axis);
    return common.axis < 0 ? PLAIN : common;
}

Node *floor_of(const Node *sum) {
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

Node *argument_of_log(const Node *log) {
    Node *sum = log->inputs[0];
    const Node *floor = floor_of(sum);
    return floor ? sum->inputs[sum->inputs[0] == floor] : sum;
}

static Family *family_new(const Windows *windows) {
    Family *family = g_new(Family, 1);
    *family = (Family){.windows = *windows,
                       .products = g_ptr_array_new(),
                       .members = g_ptr_array_new(),
                       .logs = g_ptr_array_new(),
                       .exits = g_ptr_array_new(),
                       .obstacles = g_ptr_array_new()};
    return family;
}

static void family_free(void *pointer) {
    Family *family = pointer;
    g_ptr_array_unref(family->products);
    g_ptr_array_unref(family->members);
    g_ptr_array_unref(family->logs);
    g_ptr_array_unref(family->exits);
    g_ptr_array_unref(family->obstacles);
    g_free(family);
}

static bool may_start_family(const Node *node, Windows *windows) {
    return degree_of_product(node, 1) > 0 && !node->weights.values &&
           !node_base(node->inputs[0])->pinned && !node_is_constant(node->inputs[0]) &&
           rows_find_windows(node, windows) && windows->rows > 1 && !node->inputs[0]->integral;
}

static int row_axis(const Node *product) {
    return product->operation == OP_CONV && product->shape.extents[1] == 1 ? 2 : 1;
}

static void note_exit(const Scaling *scalings, Node **use) {
    if (scalings[(*use)->index].degree)
        g_ptr_array_add(scalings[(*use)->index].family->exits, (void *)use);
}

static guint hash_windows(const void *pointer) {
    const Windows *windows = pointer;
    return g_direct_hash(windows->signal) ^ g_int64_hash(&windows->hop);
}

static gboolean windows_step_alike(const void *first, const void *second) {
    return rows_step_alike(first, second);
}

/* A product joins the `latest` family of its windows for as long as that has members to be read. */
static Scaling start_or_join(Families *families, GHashTable *latest, Node *node) {
    Windows windows;
    if (!may_start_family(node, &windows))
        return PLAIN;
    Family *family = g_hash_table_lookup(latest, &windows);
    if (!family || family->open_uses == 0) {
        family = family_new(&windows);
        g_ptr_array_add(families->all, family);
        g_hash_table_replace(latest, &family->windows, family);
    }
    rows_join_windows(&family->windows, &windows);
    g_ptr_array_add(family->products, node);
    note_exit(families->scalings, &node->inputs[0]); /* of another family */
    return (Scaling){family, degree_of_product(node, 1), row_axis(node), .obstructed = false};
}

static void add_member(Scaling *scaling, Node *node) {
    g_ptr_array_add(scaling->family->members, node);
    if (!scaling->obstructed && node_is_product(node) && has_fixed_terms(node)) {
        g_ptr_array_add(scaling->family->obstacles, node);
        scaling->obstructed = true;
    }
}

/* Lists what a node that is no member reads of members. Returns the family if it is a floor. */
static Family *add_reader(const Scaling *scalings, Node *node) {
    if (node_is_map(node, MAP_LOG)) {
        Scaling argument = scalings[argument_of_log(node)->index];
        if (argument.degree) {
            g_ptr_array_add(argument.family->logs, node);
            argument.family->pays = true;
        }
        return NULL;
    }
    for (int i = 0; i < node->input_count; i++)
        note_exit(scalings, &node->inputs[i]);
    const Node *floor = floor_of(node);
    Scaling floored = floor ? scalings[node->inputs[node->inputs[0] == floor]->index] : PLAIN;
    return floored.degree ? floored.family : NULL;
}

/* The root of a square, or a weighted sum of squares, brings out the small ones as a log does. */
static void note_uses(const Scaling *scalings, const Node *node) {
    for (int i = 0; i < node->input_count; i++) {
        Scaling input = scalings[node->inputs[i]->index];
        if (!input.family)
            continue;
        input.family->open_uses--;
        input.family->pays |=
            i == 0 && input.degree > 1 && (node_is_product(node) || node_is_map(node, MAP_SQRT));
    }
}

Families *families_find(const Graph *graph) {
    Families *families = g_new(Families, 1);
    Scaling *scalings = g_new0(Scaling, graph->nodes->len);
    *families = (Families){g_ptr_array_new_with_free_func(family_free), scalings};
    g_autoptr(GHashTable) latest = g_hash_table_new(hash_windows, windows_step_alike);
    GRAPH_EACH_NODE (node, graph) {
        note_uses(scalings, node);
        Scaling scaling = PLAIN;
        if (!node->mantissas) {
            scaling = scaling_of_node(scalings, node);
            scaling = scaling.degree ? scaling : start_or_join(families, latest, node);
        }
        if (scaling.degree)
            add_member(&scaling, node);
        else
            scaling.family = add_reader(scalings, node);
        if (scaling.family)
            scaling.family->open_uses += node->user_count;
        scalings[node->index] = scaling;
    }
    for (guint i = 0; i < graph->outputs->len; i++)
        note_exit(scalings, &g_array_index(graph->outputs, GraphOutput, i).node);
    return families;
}

void families_free(Families *families) {
    g_ptr_array_unref(families->all);
    g_free(families->scalings);
    g_free(families);
}
