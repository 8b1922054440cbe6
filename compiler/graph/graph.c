/* The graph's bookkeeping: making, copying and naming nodes, and putting them back in order.
 *
 * Editing is meant to be careless. New nodes go at the end of the list, old ones are simply left
 * unused, and one graph_tidy afterwards sorts the list and frees what is dead. */
#include "compiler/graph/graph.h"

#include "compiler/graph/functions.h"

static void *copy_array(const void *values, int64_t count, size_t element_bytes) {
    return values ? g_memdup2(values, (size_t)MAX(count, 1) * element_bytes) : NULL;
}

static void node_free(Node *node) {
    if (node->operation == OP_CONSTANT) {
        g_bytes_unref(node->storage);
        g_free(node->rest);
    } else if (node_is_product(node)) {
        g_free(node->product.bias);
        g_free(node->product.gain);
        g_free(node->product.offset);
    } else if (node->operation == OP_CUSTOM && node->custom) {
        g_atomic_rc_box_release_full(node->custom, node->custom->clear);
    }
    g_free(node->weights.values);
    g_free(node->weights.scales);
    g_free(node->parts);
    g_free(node->inputs);
    g_free(node->name);
    g_free(node->source);
    g_free(node);
}

Graph *graph_new(void) {
    Graph *graph = g_new0(Graph, 1);
    graph->nodes = g_ptr_array_new();
    graph->inputs = g_ptr_array_new();
    graph->outputs = g_array_new(FALSE, FALSE, sizeof(GraphOutput));
    graph->names = g_hash_table_new(g_str_hash, g_str_equal);
    graph->operator_kinds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    graph_set_origin(graph, NULL, NULL);
    return graph;
}

void graph_free(Graph *graph) {
    if (!graph)
        return;
    for (guint i = 0; i < graph->nodes->len; i++)
        node_free(graph->nodes->pdata[i]);
    for (guint i = 0; i < graph->outputs->len; i++)
        g_free(g_array_index(graph->outputs, GraphOutput, i).name);
    g_ptr_array_unref(graph->nodes);
    g_ptr_array_unref(graph->inputs);
    g_array_unref(graph->outputs);
    g_hash_table_unref(graph->names);
    g_hash_table_unref(graph->operator_kinds);
    g_free(graph->stem);
    g_free(graph->source);
    g_free(graph);
}

Node *graph_node(const Graph *graph, int index) {
    return (guint)index < graph->nodes->len ? graph->nodes->pdata[index] : NULL;
}

Node *graph_find(const Graph *graph, const char *name) {
    return g_hash_table_lookup(graph->names, name);
}

void graph_set_origin(Graph *graph, const char *stem, const char *source) {
    /* The old strings are freed last, since they may be the arguments. */
    char *old_stem = graph->stem, *old_source = graph->source;
    graph->stem = g_strdup(stem);
    graph->source = g_strdup(source ? source : "");
    g_free(old_stem);
    g_free(old_source);
}

size_t name_stem_length(const char *name) {
    const char *mark = strrchr(name, '~');
    bool numbered = mark && mark[1 + strspn(mark + 1, "0123456789")] == '\0';
    return numbered ? (size_t)(mark - name) : strlen(name);
}

/* A stem's own number is dropped, so that names do not grow from pass to pass. */
static char *numbered_name(Graph *graph, const char *stem) {
    int length = (int)name_stem_length(stem);
    for (;;) {
        char *name = g_strdup_printf("%.*s~%d", length, stem, ++graph->next_suffix);
        if (!graph_find(graph, name))
            return name;
        g_free(name);
    }
}

static void take_name(Graph *graph, Node *node, char *name) {
    if (node->name)
        g_hash_table_remove(graph->names, node->name);
    g_free(node->name);
    node->name = name;
    g_hash_table_insert(graph->names, name, node);
}

void graph_rename(Graph *graph, Node *node, const char *name) {
    const Node *holder = graph_find(graph, name);
    if (holder != node)
        take_name(graph, node, holder ? numbered_name(graph, name) : g_strdup(name));
}

void node_add_source(Node *node, const char *source) {
    /* Without a limit, fusing a long chain node by node would take quadratic time. */
    enum { MAX_SOURCE_BYTES = 4096 };
    if (!source || strcmp(node->source, source) == 0 || strlen(node->source) > MAX_SOURCE_BYTES)
        return;
    g_auto(GStrv) known = g_strsplit(node->source, "\n", -1);
    g_auto(GStrv) lines = g_strsplit(source, "\n", -1);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (char **line = known; *line; line++)
        g_hash_table_add(seen, *line);
    GString *joined = g_string_new(node->source);
    for (char **line = lines; *line; line++)
        if (**line && g_hash_table_add(seen, *line))
            g_string_append_printf(joined, "%s%s", joined->len ? "\n" : "", *line);
    g_free(node->source);
    node->source = g_string_free(joined, FALSE);
}

Node *graph_add(Graph *graph, Operation operation, const GpnpuShape *shape, int input_count,
                Node *const *inputs) {
    Node *node = g_new0(Node, 1);
    node->operation = operation;
    node->shape = *shape;
    node->source = g_strdup(graph->source);
    node->input_count = input_count;
    node->inputs = g_new(Node *, input_count);
    for (int i = 0; i < input_count; i++) {
        node->inputs[i] = inputs[i];
        inputs[i]->user_count++;
    }
    if (node_is_product(node))
        node->product = product_plain();
    take_name(graph, node,
              numbered_name(graph, graph->stem ? graph->stem : operation_name(operation)));
    node->index = (int)graph->nodes->len;
    g_ptr_array_add(graph->nodes, node);
    if (operation == OP_INPUT)
        g_ptr_array_add(graph->inputs, node);
    return node;
}

void node_set_data(Node *node, float *data) {
    g_bytes_unref(node->storage);
    node->storage = g_bytes_new_take(data, data ? (size_t)node_elements(node) * sizeof(float) : 0);
    node->data = data;
}

void node_set_product(Node *node, const Product *product) {
    int64_t channels = node->shape.extents[node->shape.rank - 1];
    Product old = node->product;
    node->product = *product;
    node->product.bias = copy_array(product->bias, channels * product->members, sizeof(float));
    node->product.gain = copy_array(product->gain, channels, sizeof(float));
    node->product.offset = copy_array(product->offset, channels, sizeof(float));
    g_free(old.bias);
    g_free(old.gain);
    g_free(old.offset);
}

Node *graph_clone(Graph *graph, const Node *node, Node *const *inputs) {
    Node *clone = graph_add(graph, node->operation, &node->shape, node->input_count, inputs);
    Node identity = *clone;
    *clone = *node;
    clone->name = identity.name;
    clone->inputs = identity.inputs;
    clone->index = identity.index;
    clone->user_count = 0;
    clone->source = g_strdup(node->source);
    g_free(identity.source);
    clone->parts = copy_array(node->parts, node->part_count, sizeof(GpnpuPart));

    if (node->operation == OP_CONSTANT) {
        g_bytes_ref(clone->storage);
        clone->rest = copy_array(node->rest, node_elements(node), sizeof(float));
    } else if (node_is_product(node)) {
        clone->product = product_plain();
        node_set_product(clone, &node->product);
    } else if (node->operation == OP_CUSTOM) {
        clone->custom = g_atomic_rc_box_acquire(node->custom);
    }
    if (node->weights.values)
        clone->weights.values =
            copy_array(node->weights.values, node_elements(node->inputs[1]), sizeof(int16_t));
    if (node->weights.scales)
        clone->weights.scales =
            copy_array(node->weights.scales, node_weight_rows(node), sizeof(double));
    return clone;
}

static void add_operator_kind(void *node, void *kind, void *kinds) {
    g_hash_table_insert(kinds, g_strdup(node), g_strdup(kind));
}

void graph_add_operator_kinds(Graph *graph, const Graph *other) {
    g_hash_table_foreach(other->operator_kinds, add_operator_kind, graph->operator_kinds);
}

Graph *graph_copy(const Graph *graph) {
    Graph *copy = graph_new();
    graph_add_operator_kinds(copy, graph);
    GRAPH_EACH_NODE (node, graph) {
        g_autofree Node **inputs = g_new(Node *, node->input_count);
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = graph_node(copy, node->inputs[i]->index);
        graph_rename(copy, graph_clone(copy, node, inputs), node->name);
    }
    for (guint i = 0; i < graph->inputs->len; i++)
        copy->inputs->pdata[i] = graph_node(copy, ((Node *)graph->inputs->pdata[i])->index);
    for (guint i = 0; i < graph->outputs->len; i++) {
        GraphOutput output = g_array_index(graph->outputs, GraphOutput, i);
        output.name = g_strdup(output.name);
        output.node = graph_node(copy, output.node->index);
        output.node->user_count++;
        g_array_append_val(copy->outputs, output);
    }
    copy->next_suffix = graph->next_suffix;
    return copy;
}

void graph_add_output(Graph *graph, const char *name, Node *node) {
    GraphOutput output = {g_strdup(name), .node = node, .feeds = NO_FEED, .position = NO_FEED};
    g_array_append_val(graph->outputs, output);
    node->user_count++;
}

bool graph_is_output(const Graph *graph, const Node *node) {
    for (guint i = 0; i < graph->outputs->len; i++)
        if (g_array_index(graph->outputs, GraphOutput, i).node == node)
            return true;
    return false;
}

/* Marks `root` and what it is computed from, and appends the newly marked nodes to `order`, each
 * behind its inputs. The stack is explicit because a graph may be a chain of a million nodes. */
static void mark_ancestors(Node *root, bool *marked, GPtrArray *order) {
    typedef struct {
        Node *node;
        int next_input;
    } Frame;
    if (marked[root->index])
        return;
    marked[root->index] = true;
    g_autoptr(GArray) stack = g_array_new(FALSE, FALSE, sizeof(Frame));
    g_array_append_vals(stack, &(Frame){root, 0}, 1);
    while (stack->len) {
        Frame *top = &g_array_index(stack, Frame, stack->len - 1);
        if (top->next_input == top->node->input_count) {
            g_ptr_array_add(order, top->node);
            g_array_set_size(stack, stack->len - 1);
            continue;
        }
        Node *input = top->node->inputs[top->next_input++];
        if (!marked[input->index]) {
            marked[input->index] = true;
            g_array_append_vals(stack, &(Frame){input, 0}, 1);
        }
    }
}

static void redirect(Node **use, GHashTable *heirs) {
    Node *heir = g_hash_table_lookup(heirs, *use);
    if (heir)
        *use = heir;
}

void graph_replace_uses(Graph *graph, GHashTable *heirs, int first, int end) {
    for (int index = first; index < end; index++) {
        Node *node = graph_node(graph, index);
        for (int i = 0; i < node->input_count; i++)
            redirect(&node->inputs[i], heirs);
    }
    for (guint i = 0; i < graph->outputs->len; i++)
        redirect(&g_array_index(graph->outputs, GraphOutput, i).node, heirs);
}

static bool *find_live_nodes(const Graph *graph) {
    bool *live = g_new0(bool, graph->nodes->len + 1);
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    for (guint i = 0; i < graph->inputs->len; i++)
        mark_ancestors(graph->inputs->pdata[i], live, found);
    for (guint i = 0; i < graph->outputs->len; i++)
        mark_ancestors(g_array_index(graph->outputs, GraphOutput, i).node, live, found);
    return live;
}

static void count_users(Graph *graph) {
    for (guint index = 0; index < graph->nodes->len; index++) {
        Node *node = graph->nodes->pdata[index];
        node->index = (int)index;
        node->user_count = 0;
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i]->user_count++;
    }
    for (guint i = 0; i < graph->outputs->len; i++)
        g_array_index(graph->outputs, GraphOutput, i).node->user_count++;
}

void graph_tidy(Graph *graph) {
    g_autofree bool *live = find_live_nodes(graph);
    g_autofree bool *placed = g_new0(bool, graph->nodes->len + 1);
    g_autoptr(GPtrArray) old_order = graph->nodes;
    GPtrArray *order = g_ptr_array_new();
    GRAPH_EACH_NODE (node, graph)
        if (live[node->index])
            mark_ancestors(node, placed, order);
    for (guint index = 0; index < old_order->len; index++) {
        Node *node = old_order->pdata[index];
        if (!live[index]) {
            g_hash_table_remove(graph->names, node->name);
            node_free(node);
        }
    }
    graph->nodes = order;
    count_users(graph);
}
