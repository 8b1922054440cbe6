/* Removes dead channels, which training with weight decay leaves many of. A channel is dead where
 * each layer that mixes it has only zero weights for it, or gets one value from it whatever the
 * input. That value goes into the layer's bias. */
#include "compiler/passes/passes.h"

#include "compiler/passes/channel_sets.h"
#include "compiler/passes/rewrite.h"

#include <math.h>

typedef struct {
    Graph *graph;
    const Channels *channels;
    bool **live;   /* by the index of a set that is not fixed, and then by channel; else NULL */
    Node **pruned; /* by node index */
} Pruner;

static bool *live_of(const Pruner *pruner, const Node *node) {
    const Channels *own = &pruner->channels[node->index];
    return own->axis < 0 ? NULL : pruner->live[own->set];
}

static int64_t count_live(const bool *live, int64_t count) {
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++)
        total += !live || live[i];
    return total;
}

static bool reads_channel(const Pruner *pruner, const Node *mixer, int64_t channel) {
    const bool *rows = live_of(pruner, mixer);
    int64_t columns = node_weight_columns(mixer), depth = last_extent(mixer->inputs[0]);
    for (int64_t row = 0, count = node_weight_rows(mixer); row < count; row++)
        for (int64_t column = channel; (!rows || rows[row]) && column < columns; column += depth)
            if (!is_negligible(mixer->inputs[1]->data[row * columns + column]))
                return true;
    return false;
}

/* Returns whether it found more. A layer keeps at least one channel. */
static bool mark_read(const Pruner *pruner, const Node *mixer) {
    const Node *image = mixer->inputs[0];
    bool *live = live_of(pruner, image), more = false;
    for (int64_t channel = 0; live && channel < last_extent(image); channel++) {
        Interval values = pruner->channels[image->index].values[channel];
        bool constant = values.low == values.high && isfinite(values.low);
        if (!live[channel] && !constant && reads_channel(pruner, mixer, channel))
            more = live[channel] = true;
    }
    if (live && count_live(live, last_extent(image)) == 0)
        more = live[0] = true;
    return more;
}

static void find_live(const Pruner *pruner) {
    const Graph *graph = pruner->graph;
    GRAPH_EACH_NODE (node, graph) {
        const Channels *own = &pruner->channels[node->index];
        if (own->axis >= 0 && own->set == node->index && !own->fixed)
            pruner->live[node->index] = g_new0(bool, node->shape.extents[own->axis]);
    }
    for (bool more = true; more;) {
        more = false;
        for (int index = (int)graph->nodes->len; index-- > 0;)
            if (is_mixer(graph_node(graph, index)))
                more |= mark_read(pruner, graph_node(graph, index));
    }
}

/* Moves the live ones of `count` items to the front. Item i belongs to channel i / run % period. */
static void compact(void *items, size_t size, int64_t count, const bool *live, int64_t run,
                    int64_t period) {
    char *to = items;
    const size_t bytes = size * (size_t)run;
    for (int64_t i = 0; items && live && i < count / run; i++)
        if (live[i % period]) {
            memmove(to, (char *)items + (size_t)i * bytes, bytes);
            to += bytes;
        }
}

static void fold_constant_channels(const Pruner *pruner, const Node *mixer, Product *product) {
    const Node *image = mixer->inputs[0];
    const bool *live = live_of(pruner, image);
    int64_t rows = node_weight_rows(mixer), columns = node_weight_columns(mixer);
    for (int64_t row = 0; live && row < rows; row++) {
        double sum = 0;
        for (int64_t column = 0; column < columns; column++) {
            int64_t channel = column % last_extent(image);
            Interval values = pruner->channels[image->index].values[channel];
            float weight = mixer->inputs[1]->data[row * columns + column];
            if (!live[channel] && values.low == values.high && !is_negligible(weight))
                sum += weight * values.low;
        }
        if (sum != 0 && !product->bias)
            product->bias = g_new0(float, rows);
        if (sum != 0)
            product->bias[row] = (float)(product->bias[row] + sum);
    }
}

static Node *prune_product(const Pruner *pruner, const Node *node, Node *image) {
    const bool *rows = live_of(pruner, node);
    const bool *inputs = is_mixer(node) ? live_of(pruner, node->inputs[0]) : NULL;
    int64_t count = node_weight_rows(node), columns = node_weight_columns(node);
    int64_t depth = last_extent(node->inputs[1]), kept = count_live(rows, count);
    Node *heir = graph_clone(pruner->graph, node, node->inputs);
    if (inputs)
        fold_constant_channels(pruner, node, &heir->product);
    float *weights = node_values(node->inputs[1]);
    compact(weights, sizeof *weights, count * columns, rows, columns, count);
    compact(weights, sizeof *weights, kept * columns, inputs, 1, depth);
    compact(heir->weights.values, sizeof(int16_t), count * columns, rows, columns, count);
    compact(heir->weights.values, sizeof(int16_t), kept * columns, inputs, 1, depth);
    compact(heir->weights.scales, sizeof(double), count, rows, 1, count);
    float *by_row[] = {heir->product.bias, heir->product.gain, heir->product.offset};
    for (size_t i = 0; i < G_N_ELEMENTS(by_row); i++)
        compact(by_row[i], sizeof(float), count, rows, 1, count);

    GpnpuShape kernel = node->inputs[1]->shape;
    kernel.extents[node->operation == OP_MATMUL] = kept;
    kernel.extents[kernel.rank - 1] = count_live(inputs, depth);
    heir->inputs[0] = image;
    heir->inputs[1] = graph_constant_take(pruner->graph, &kernel, weights);
    heir->product.groups = is_mixer(node) ? 1 : kept;
    heir->shape = product_shape(image, heir->inputs[1], &heir->product);
    return heir;
}

static Node *prune_constant(Graph *graph, Node *constant, const bool *live,
                            const GpnpuShape *shape) {
    float value;
    if (node_is_uniform(constant, &value))
        return graph_fill(graph, shape, value);
    float *values = channel_values(constant);
    compact(values, sizeof *values, last_extent(constant), live, 1, last_extent(constant));
    return graph_broadcast(
        graph, graph_constant_take(graph, SHAPE(shape->extents[shape->rank - 1]), values), shape);
}

static Node *prune_view(Graph *graph, const Node *node, Node *input, const GpnpuShape *shape) {
    View indices[GPNPU_MAX_RANK], dense = view_dense(&input->shape);
    view_split(&node->shape, &node->view, &node->inputs[0]->shape, indices);
    View view = view_join(shape->rank, indices, input->shape.rank, &dense);
    return graph_view(graph, input, shape, &view);
}

static bool shrinks(const Pruner *pruner, const Node *node) {
    const bool *live = live_of(pruner, node);
    int64_t count = live ? node->shape.extents[pruner->channels[node->index].axis] : 0;
    return count_live(live, count) < count;
}

static Node *prune_node(const Pruner *pruner, const Node *node) {
    Node *inputs[3] = {pruner->pruned[node->inputs[0]->index]};
    if (node_is_product(node))
        return prune_product(pruner, node, inputs[0]);
    const bool *live = live_of(pruner, node);
    GpnpuShape shape = node->shape;
    int64_t *extent = &shape.extents[pruner->channels[node->index].axis];
    *extent = count_live(live, *extent);
    if (node->operation == OP_VIEW)
        return prune_view(pruner->graph, node, inputs[0], &shape);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node_is_constant(node->inputs[i])
                        ? prune_constant(pruner->graph, node->inputs[i], live, &shape)
                        : pruner->pruned[node->inputs[i]->index];
    Node *clone = graph_clone(pruner->graph, node, inputs);
    clone->shape = shape;
    return clone;
}

/* The old nodes stay as they are until all their heirs are built. */
static bool replace_shrunk(const Pruner *pruner, int count) {
    Graph *graph = pruner->graph;
    g_autoptr(GHashTable) heirs = g_hash_table_new(NULL, NULL);
    for (int index = 0; index < count; index++) {
        Node *node = pruner->pruned[index] = graph_node(graph, index);
        if (!shrinks(pruner, node) && !(is_mixer(node) && shrinks(pruner, node->inputs[0])))
            continue;
        int first_new = (int)graph->nodes->len;
        graph_set_origin(graph, node->name, node->source);
        pruner->pruned[index] = prune_node(pruner, node);
        if (pruner->pruned[index]->index >= first_new)
            take_over(graph, pruner->pruned[index], node);
        g_hash_table_insert(heirs, node, pruner->pruned[index]);
    }
    if (g_hash_table_size(heirs) == 0)
        return false;
    graph_set_origin(graph, NULL, NULL);
    graph_replace_uses(graph, heirs, 0, count);
    graph_tidy(graph);
    return true;
}

bool pass_prune(Graph *graph) {
    int count = (int)graph->nodes->len;
    Channels *channels = channels_find(graph);
    g_autofree bool **live = g_new0(bool *, count + 1);
    g_autofree Node **pruned = g_new0(Node *, count + 1);
    Pruner pruner = {graph, channels, live, pruned};
    find_live(&pruner);
    bool changed = replace_shrunk(&pruner, count);
    for (int index = 0; index < count; index++)
        g_free(live[index]);
    channels_free(channels, count);
    return changed;
}
