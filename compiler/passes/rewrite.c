/* The driver of the passes: see rewrite.h.
 *
 * A sweep never searches for a node's users. It notes each replacement, and a user picks that up
 * when its own turn comes, so a sweep takes linear time. User counts are kept exact meanwhile. */
#include "compiler/passes/rewrite.h"

/* Every rule makes progress, so this only bounds the time that an odd graph can take. */
enum { MAX_SWEEPS = 32 };

/* Takes back the uses of an unused node, and of all that is left unused by that. */
static GPtrArray *release(Node *node) {
    GPtrArray *dead = g_ptr_array_new();
    g_ptr_array_add(dead, node);
    for (guint next = 0; next < dead->len; next++) {
        const Node *user = dead->pdata[next];
        for (int i = 0; i < user->input_count; i++)
            if (--user->inputs[i]->user_count == 0)
                g_ptr_array_add(dead, user->inputs[i]);
    }
    return dead;
}

/* Takes back the uses of the new nodes that a rule built and then left unused. */
static void release_scraps(Graph *graph, int first_new) {
    for (int index = (int)graph->nodes->len - 1; index >= first_new; index--) {
        const Node *node = graph_node(graph, index);
        for (int i = 0; i < node->input_count && node->user_count == 0; i++)
            node->inputs[i]->user_count--;
    }
}

void take_over(Graph *graph, Node *heir, Node *old) {
    g_autofree char *name = g_strdup(old->name);
    graph_rename(graph, old, "replaced");
    graph_rename(graph, heir, name);
    if (old->pinned) {
        heir->pinned = true;
        heir->format = old->format;
    }
}

static void inherit_sources(Node *heir, const GPtrArray *dead) {
    /* The furthest from `old` come first, as they did in the model. But the first names the region,
     * so a product goes before a factor that was folded into it. */
    g_autofree char *own = heir->source;
    heir->source = g_strdup("");
    for (guint i = dead->len; i-- > 0;) {
        const Node *node = dead->pdata[i];
        if (node_is_product(heir) && node_is_product(node))
            node_add_source(heir, node->source);
    }
    for (guint i = dead->len; i-- > 0;) {
        const Node *node = dead->pdata[i];
        if (node->operation != OP_VIEW && node->operation != OP_CONSTANT)
            node_add_source(heir, node->source);
    }
    node_add_source(heir, own);
}

/* One view for two, where a view's input has been replaced by another view. Otherwise NULL. */
static Node *merge_view(Graph *graph, Node *node) {
    if (node->operation != OP_VIEW || node->inputs[0]->operation != OP_VIEW)
        return NULL;
    Node *merged = graph_view(graph, node->inputs[0], &node->shape, &node->view);
    return merged->operation == OP_VIEW && merged->inputs[0] == node->inputs[0] ? NULL : merged;
}

static Node *apply(Graph *graph, Node *node, Rule *rule, void *context) {
    int first_new = (int)graph->nodes->len;
    graph_set_origin(graph, node->name, node->source);
    Node *replacement = merge_view(graph, node);
    if (!replacement) {
        release_scraps(graph, first_new);
        first_new = (int)graph->nodes->len;
        replacement = rule(graph, node, context);
    }
    Node *heir = replacement ? node_base(replacement) : NULL;
    bool is_new = heir && heir->index >= first_new;
    if (!replacement || replacement == node ||
        (node->pinned && !is_new && node->operation != OP_QUANTISE)) {
        release_scraps(graph, first_new);
        return NULL;
    }
    g_assert(gpnpu_shape_equal(&replacement->shape, &node->shape));
    replacement->user_count += node->user_count;
    node->user_count = 0;
    release_scraps(graph, first_new);
    g_autoptr(GPtrArray) dead = release(node);
    if (is_new)
        inherit_sources(heir, dead);
    /* A tensor that holds more than the old one did has another range, and so another name. */
    if (is_new && (node->pinned || node_elements(heir) <= node_elements(node)))
        take_over(graph, heir, node);
    else if (replacement->index >= first_new && !node->pinned)
        take_over(graph, replacement, node);
    return replacement;
}

bool rewrite_once(Graph *graph, Rule *rule, void *context) {
    int count = (int)graph->nodes->len;
    g_autofree Node **replacements = g_new0(Node *, count + 1);
    bool changed = false;
    for (int index = 0; index < count; index++) {
        Node *node = graph_node(graph, index);
        for (int i = 0; i < node->input_count; i++)
            if (replacements[node->inputs[i]->index])
                node->inputs[i] = replacements[node->inputs[i]->index];
        if (node->operation != OP_INPUT)
            replacements[index] = apply(graph, node, rule, context);
        changed |= replacements[index] != NULL;
    }
    for (guint i = 0; i < graph->outputs->len; i++) {
        Node **output = &g_array_index(graph->outputs, GraphOutput, i).node;
        if (replacements[(*output)->index])
            *output = replacements[(*output)->index];
    }
    graph_set_origin(graph, NULL, NULL);
    if (changed || (int)graph->nodes->len > count)
        graph_tidy(graph);
    return changed;
}

bool rewrite(Graph *graph, Rule *rule) {
    int sweeps = 0;
    while (sweeps < MAX_SWEEPS && rewrite_once(graph, rule, NULL))
        sweeps++;
    return sweeps > 0;
}

Node *rebuild(Graph *graph, const Node *node, Node *const *inputs) {
    int count = node->input_count;
    int64_t after[GPNPU_MAX_RANK];
    switch (node->operation) {
    case OP_VIEW: return graph_view(graph, inputs[0], &node->shape, &node->view);
    case OP_CONCAT: return graph_concat(graph, node->axis, count, inputs);
    case OP_PAD:
        padding_after(node, after);
        return graph_pad(graph, inputs[0], node->padding.before, after, node->padding.value);
    case OP_MAP:
        return graph_map(graph, node->function, inputs[0], count > 1 ? inputs[1] : NULL,
                         count > 2 ? inputs[2] : NULL);
    case OP_REDUCE:
        return graph_reduce(graph, node->reduction, inputs[0],
                            node->inputs[0]->shape.rank - node->shape.rank);
    case OP_CONV: return graph_conv(graph, inputs[0], inputs[1], &node->product);
    case OP_MATMUL: return graph_matmul(graph, inputs[0], inputs[1], &node->product);
    case OP_GATHER: return graph_gather(graph, inputs[0], inputs[1]);
    case OP_RECURRENT:
        return graph_recurrent(graph, &node->recurrence, inputs[0], inputs[1], inputs[2],
                               count > 3 ? inputs[3] : NULL);
    case OP_SUPPRESS: return graph_suppress(graph, &node->suppression, inputs);
    case OP_QUANTISE: return graph_quantise(graph, inputs[0], &node->format);
    default: return graph_clone(graph, node, inputs);
    }
}

/* Plays the release of `node` through for a few steps, and takes it back. */
bool only_feeds(Node *inner, Node *node) {
    enum { MAX_STEPS = 32 };
    if (inner->pinned)
        return false;
    g_autoptr(GPtrArray) released = g_ptr_array_new();
    g_ptr_array_add(released, node);
    guint played = 0;
    for (; played < released->len && played < MAX_STEPS; played++) {
        const Node *user = released->pdata[played];
        for (int i = 0; i < user->input_count; i++) {
            Node *input = user->inputs[i];
            if (--input->user_count == 0 && !input->pinned && input != inner)
                g_ptr_array_add(released, input);
        }
    }
    bool unused = inner->user_count == 0;
    while (played-- > 0) {
        const Node *user = released->pdata[played];
        for (int i = 0; i < user->input_count; i++)
            user->inputs[i]->user_count++;
    }
    return unused;
}
