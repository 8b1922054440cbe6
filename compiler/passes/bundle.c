/* Runs small recurrent layers side by side, as one whose weights are block-diagonal. A step takes
 * about as long for one unit as for one on every PE, so the two directions of a layer, or the
 * groups of a grouped one, then cost no more than one of them. */
#include "compiler/passes/passes.h"

#include "compiler/passes/rewrite.h"

enum {
    MOST_UNITS = 64, /* the PEs of the nominal machine */
    LEAST_STEPS = 8, /* fewer do not repay the copies that bring the gates together */
};

typedef struct {
    GPtrArray *layers; /* Node */
    int depth;
    int64_t units;
} Bundle;

static void bundle_clear(void *bundle) {
    g_ptr_array_unref(((Bundle *)bundle)->layers);
}

static bool may_join(const Node *node) {
    return node->operation == OP_RECURRENT && !node->pinned && !node->weights.values &&
           node->inputs[0]->shape.extents[0] >= LEAST_STEPS;
}

/* A kept cell comes after the last step, which flipping time would not leave it. */
static bool run_alike(const Node *first, const Node *second) {
    const Recurrence *one = &first->recurrence, *other = &second->recurrence;
    return one->cell == other->cell && one->keeps_cell == other->keeps_cell &&
           (!one->keeps_cell || one->reverse == other->reverse) &&
           first->shape.extents[0] == second->shape.extents[0] &&
           first->shape.extents[1] == second->shape.extents[1];
}

static void join(GArray *bundles, Node *node, int depth) {
    for (guint i = 0; i < bundles->len; i++) {
        Bundle *bundle = &g_array_index(bundles, Bundle, i);
        if (bundle->depth == depth && bundle->units + last_extent(node) <= MOST_UNITS &&
            run_alike(bundle->layers->pdata[0], node)) {
            g_ptr_array_add(bundle->layers, node);
            bundle->units += last_extent(node);
            return;
        }
    }
    Bundle bundle = {g_ptr_array_new(), depth, last_extent(node)};
    g_ptr_array_add(bundle.layers, node);
    g_array_append_val(bundles, bundle);
}

/* Layers with as many others on the longest way to them cannot depend on one another. */
static GArray *find_bundles(const Graph *graph) {
    GArray *bundles = g_array_new(FALSE, FALSE, sizeof(Bundle));
    g_array_set_clear_func(bundles, bundle_clear);
    g_autofree int *depths = g_new0(int, graph->nodes->len + 1);
    GRAPH_EACH_NODE (node, graph) {
        for (int i = 0; i < node->input_count; i++)
            depths[node->index] = MAX(depths[node->index], depths[node->inputs[i]->index]);
        if (may_join(node))
            join(bundles, node, depths[node->index]);
        depths[node->index] += node->operation == OP_RECURRENT;
    }
    return bundles;
}

/* A sequence of `layer`'s, in the order in which the bundle runs, or back. */
static Node *in_step(Graph *graph, const Bundle *bundle, const Node *layer, Node *sequence) {
    int64_t steps = sequence->shape.extents[0];
    if (layer->recurrence.reverse == ((const Node *)bundle->layers->pdata[0])->recurrence.reverse)
        return sequence;
    return graph_slice(graph, sequence, 0, steps - 1, steps, -1);
}

static Node *joined_gates(Graph *graph, const Bundle *bundle, int gates) {
    const int64_t *extents = ((const Node *)bundle->layers->pdata[0])->inputs[0]->shape.extents;
    g_autofree Node **parts = g_new(Node *, bundle->layers->len);
    for (guint i = 0; i < bundle->layers->len; i++) {
        const Node *layer = bundle->layers->pdata[i];
        parts[i] = graph_reshape(graph, in_step(graph, bundle, layer, layer->inputs[0]),
                                 SHAPE(extents[0], extents[1], gates, last_extent(layer)));
    }
    return graph_reshape(graph, graph_concat(graph, 3, (int)bundle->layers->len, parts),
                         SHAPE(extents[0], extents[1], gates * bundle->units));
}

static Node *joined_weights(Graph *graph, const Bundle *bundle, int gates) {
    int64_t all = bundle->units, first = 0;
    float *weights = g_new0(float, (size_t)(gates * all * all));
    for (guint i = 0; i < bundle->layers->len; i++) {
        const Node *layer = bundle->layers->pdata[i];
        g_autofree float *own = node_values(layer->inputs[1]);
        int64_t units = last_extent(layer);
        for (int64_t row = 0; row < gates * units; row++)
            memcpy(weights + (row / units * all + first + row % units) * all + first,
                   own + row * units, (size_t)units * sizeof(float));
        first += units;
    }
    return graph_constant_take(graph, SHAPE(gates * all, all), weights);
}

static Node *joined_input(Graph *graph, const Bundle *bundle, int input) {
    g_autofree Node **parts = g_new(Node *, bundle->layers->len);
    for (guint i = 0; i < bundle->layers->len; i++)
        parts[i] = ((const Node *)bundle->layers->pdata[i])->inputs[input];
    return graph_concat(graph, parts[0]->shape.rank - 1, (int)bundle->layers->len, parts);
}

static void merge(Graph *graph, const Bundle *bundle, GHashTable *heirs) {
    const Node *first = bundle->layers->pdata[0];
    int gates = cell_gates(first->recurrence.cell);
    graph_set_origin(graph, first->name, first->source);
    Node *fed = joined_gates(graph, bundle, gates);
    Node *weights = joined_weights(graph, bundle, gates);
    Node *hidden = joined_input(graph, bundle, 2);
    Node *extra = first->input_count > 3 ? joined_input(graph, bundle, 3) : NULL;
    Node *all = graph_recurrent(graph, &first->recurrence, fed, weights, hidden, extra);
    int64_t start = 0;
    for (guint i = 0; i < bundle->layers->len; i++) {
        Node *layer = bundle->layers->pdata[i];
        node_add_source(all, layer->source);
        Node *own =
            in_step(graph, bundle, layer, graph_slice(graph, all, 2, start, last_extent(layer), 1));
        take_over(graph, own, layer);
        g_hash_table_insert(heirs, layer, own);
        start += last_extent(layer);
    }
}

bool pass_bundle(Graph *graph) {
    g_autoptr(GArray) bundles = find_bundles(graph);
    g_autoptr(GHashTable) heirs = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < bundles->len; i++)
        if (g_array_index(bundles, Bundle, i).layers->len > 1)
            merge(graph, &g_array_index(bundles, Bundle, i), heirs);
    if (g_hash_table_size(heirs) == 0)
        return false;
    graph_set_origin(graph, NULL, NULL);
    graph_replace_uses(graph, heirs, 0, (int)graph->nodes->len);
    graph_tidy(graph);
    return true;
}
