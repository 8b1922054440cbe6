/* Merges the matmuls that read the same rows into one, so that the rows are fetched once and a thin
 * matrix does not leave the array idle. Each old result becomes a slice of the new one. Where the
 * same function is then applied to every slice, it is applied once to the whole.
 *
 * The slices share a format, so only results of a like size are merged, or those that go straight
 * into a logarithm, for which the format is wide in any case. */
#include "compiler/passes/passes.h"

#include "compiler/passes/layer.h"

#include <math.h>

enum { MAX_SIZE_RATIO = 2, MAX_FAMILIES_OF_A_TENSOR = 8 };

/* Matmuls that become one. */
typedef struct {
    GPtrArray *members; /* Node, in graph order */
    Node *merged;
    int64_t rows_taken;
} Family;

/* What a tensor is used for, looking through views. */
typedef struct {
    int64_t elements; /* that are read by `function` */
    int views;
    MapFunction function;
    bool varied; /* it has other uses than one function of one input */
    Node *mapped;
} Use;

static void note_use(Use *use, MapFunction function, bool varied) {
    use->varied |= varied || (use->elements > 0 && use->function != function);
    use->function = function;
}

static Use *find_uses(const Graph *graph) {
    Use *uses = g_new0(Use, graph->nodes->len + 1);
    for (guint i = 0; i < graph->outputs->len; i++)
        uses[node_base(g_array_index(graph->outputs, GraphOutput, i).node)->index].varied = true;
    GRAPH_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count && node->operation != OP_VIEW; i++) {
            Use *use = &uses[node_base(node->inputs[i])->index];
            bool unary = node->operation == OP_MAP && node->input_count == 1 && !node->pinned;
            note_use(use, unary ? node->function : MAP_COPY, !unary);
            use->elements += node_elements(node);
            use->views++;
        }
    return uses;
}

static double longest_row(const Node *node) {
    int64_t columns = node_weight_columns(node);
    double longest = 0;
    for (int64_t row = 0; row < node_weight_rows(node); row++) {
        const float *weights = node->inputs[1]->data + row * columns;
        double squares = node->product.bias ? pow(node->product.bias[row], 2) : 0;
        for (int64_t column = 0; column < columns; column++)
            squares += (double)weights[column] * weights[column];
        longest = fmax(longest, sqrt(squares));
    }
    return longest;
}

static bool feeds_logarithm(const Node *node, const Use *uses) {
    return !uses[node->index].varied && uses[node->index].function == MAP_LOG;
}

static bool are_siblings(const Node *first, const Node *second, const Use *uses) {
    Reading one = reading_of(first->inputs[0]), other = reading_of(second->inputs[0]);
    if (!gpnpu_shape_equal(&one.shape, &other.shape) || !reading_equal(&one, &other))
        return false;
    double sizes[] = {longest_row(first), longest_row(second)};
    return (feeds_logarithm(first, uses) && feeds_logarithm(second, uses)) ||
           fmax(sizes[0], sizes[1]) <= MAX_SIZE_RATIO * fmin(sizes[0], sizes[1]);
}

static void family_free(void *family) {
    g_ptr_array_unref(((Family *)family)->members);
    g_free(family);
}

static Family *join_family(GPtrArray *families, Node *node, const Use *uses) {
    Family *family = NULL;
    for (guint i = 0; i < MIN(families->len, MAX_FAMILIES_OF_A_TENSOR) && !family; i++)
        if (are_siblings(((Family *)families->pdata[i])->members->pdata[0], node, uses))
            family = families->pdata[i];
    if (!family) {
        family = g_new0(Family, 1);
        family->members = g_ptr_array_new();
        g_ptr_array_add(families, family);
    }
    g_ptr_array_add(family->members, node);
    return family;
}

static Node *merge_family(Graph *graph, const GPtrArray *members) {
    g_auto(Layer) all = layer_of(members->pdata[0]);
    for (guint i = 1; i < members->len; i++) {
        g_auto(Layer) next = layer_of(members->pdata[i]);
        int64_t rows = all.rows + next.rows;
        all.weights = g_renew(float, all.weights, (size_t)(rows * all.columns));
        memcpy(all.weights + all.rows * all.columns, next.weights,
               (size_t)(next.rows * all.columns) * sizeof(float));
        if (all.product.bias || next.product.bias) {
            layer_bias(&all);
            all.product.bias = g_renew(float, all.product.bias, rows);
            memcpy(all.product.bias + all.rows, layer_bias(&next),
                   (size_t)next.rows * sizeof(float));
        }
        all.rows = rows;
    }
    Node *merged = layer_build(graph, &all);
    for (guint i = 1; i < members->len; i++)
        node_add_source(merged, ((Node *)members->pdata[i])->source);
    return merged;
}

static Node *slice_of_family(Graph *graph, Node *node, void *family_of_node) {
    Family *family = ((Family **)family_of_node)[node->index];
    if (!family || family->members->len < 2)
        return NULL;
    if (!family->merged)
        family->merged = merge_family(graph, family->members);
    family->rows_taken += last_extent(node);
    return graph_slice(graph, family->merged, 2, family->rows_taken - last_extent(node),
                       last_extent(node), 1);
}

static bool merge_matmuls(Graph *graph) {
    g_autofree Use *uses = find_uses(graph);
    g_autofree Family **family_of_node = g_new0(Family *, graph->nodes->len + 1);
    g_autoptr(GHashTable) by_input =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    GRAPH_EACH_NODE (node, graph) {
        if (node->operation != OP_MATMUL || !is_layer(node) || node->pinned ||
            !product_is_linear(&node->product))
            continue;
        Node *base = reading_of(node->inputs[0]).base;
        if (!g_hash_table_contains(by_input, base))
            g_hash_table_insert(by_input, base, g_ptr_array_new_with_free_func(family_free));
        family_of_node[node->index] = join_family(g_hash_table_lookup(by_input, base), node, uses);
    }
    return rewrite_once(graph, slice_of_family, family_of_node);
}

/* By index, for the `count` nodes that the graph had before the sweep. */
typedef struct {
    Use *uses;
    int count;
} Uses;

static Node *slice_of_map(Graph *graph, Node *node, void *context) {
    const Uses *known = context;
    if (node->operation != OP_MAP)
        return NULL;
    Reading reading = reading_of(node->inputs[0]);
    if (reading.base->operation != OP_MATMUL || reading.base->index >= known->count)
        return NULL;
    Use *use = &known->uses[reading.base->index];
    if (use->varied || use->views < 2 || use->elements < node_elements(reading.base))
        return NULL;
    if (!use->mapped)
        use->mapped = graph_unary(graph, node->function, reading.base);
    node_add_source(use->mapped, node->source);
    return graph_view(graph, use->mapped, &reading.shape, &reading.view);
}

bool pass_siblings(Graph *graph) {
    if (!merge_matmuls(graph))
        return false;
    g_autofree Use *uses = find_uses(graph);
    rewrite_once(graph, slice_of_map, &(Uses){uses, (int)graph->nodes->len});
    return true;
}
