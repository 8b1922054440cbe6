/* Splits groups with copies. Some splits are needed: a concat cannot join two pinned formats, and a
 * MAC cannot read every format. Others keep a tensor wide for its other users when one of them, a
 * concat or a product, makes do with less. */
#include "compiler/graph/build.h"
#include "compiler/graph/feeds.h"
#include "compiler/quantise/formats/groups.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

/* Whether a stored integer means the same in both, whatever their bounds. */
static bool same_encoding(const GpnpuFormat *first, const GpnpuFormat *second) {
    return first->type == second->type && first->scale == second->scale &&
           first->zero_point == second->zero_point;
}

/* As when a tensor is padded with its own edges. */
static bool repeats_one_tensor(const Node *concat) {
    for (int i = 1; i < concat->input_count; i++)
        if (node_base(concat->inputs[i]) != node_base(concat->inputs[0]))
            return false;
    return true;
}

/* The member of the node's group, at or above it, whose type is fixed; or NULL. */
static const Node *fixed_source(const Node *node) {
    while (!has_fixed_type(node) && node_only_moves(node))
        node = node->inputs[0]; /* the inputs of a concat above have been made to agree already */
    return has_fixed_type(node) ? node : NULL;
}

/* Whether the format of `node` is fixed or matters to a user other than the one that asks. */
static bool is_committed(const Node *node) {
    if (fixed_source(node))
        return true;
    while (node->user_count == 1 && node_only_moves(node) && node->operation != OP_CONCAT)
        node = node->inputs[0];
    return node->user_count > 1 || (node->operation == OP_CONCAT && repeats_one_tensor(node) &&
                                    node_base(node->inputs[0])->user_count > node->input_count);
}

/* A constant is duplicated instead, which costs no cycles. */
static Node *copy_of(Graph *graph, Node *node) {
    work_beside(graph, node, "copy");
    if (node_is_constant(node))
        return graph_dense_copy(graph, node);
    Node *copy = graph_add(graph, OP_MAP, &node->shape, 1, &node);
    copy->function = MAP_COPY;
    copy->integral = node->integral;
    copy->mantissas = node_base(node)->mantissas;
    return copy;
}

/* Copies below the pads and windows that only this user reads, where there is less to copy. */
static void copy_input(Graph *graph, Node *user, int slot) {
    Node **edge = &user->inputs[slot];
    while ((*edge)->user_count == 1 && !(*edge)->pinned && !node_is_constant(*edge) &&
           ((*edge)->operation == OP_VIEW || (*edge)->operation == OP_PAD) &&
           node_elements(*edge) >= node_elements((*edge)->inputs[0]))
        edge = &(*edge)->inputs[0];
    *edge = copy_of(graph, *edge);
}

/* As where a quantised model's branches meet. */
static bool inputs_share_pin(const Node *concat) {
    const Node *first = fixed_source(concat->inputs[0]);
    for (int i = 0; i < concat->input_count; i++) {
        const Node *source = fixed_source(concat->inputs[i]);
        if (!source || !has_pinned_scale(source) || !same_encoding(&source->format, &first->format))
            return false;
    }
    return true;
}

static bool inputs_share_format(const Node *concat) {
    return !concat->pinned && (repeats_one_tensor(concat) || inputs_share_pin(concat));
}

static bool pad_suits_pin(const Node *pad) {
    const Node *input = fixed_source(pad->inputs[0]);
    float value = pad->padding.value;
    if (!input || !has_pinned_scale(input) || !counts_as_finite(value))
        return true;
    const GpnpuFormat *format = &input->format;
    return fabs(gpnpu_format_decode(format, gpnpu_format_encode(format, value)) - value) <=
           format->scale / 2;
}

static void separate_movers(Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        if (node->operation == OP_CONCAT && !inputs_share_format(node)) {
            for (int i = 0; i < node->input_count; i++)
                if (is_committed(node->inputs[i]))
                    copy_input(graph, node, i);
        } else if (node_only_moves(node) && node->operation != OP_CONCAT &&
                   ((node->pinned && is_committed(node->inputs[0])) ||
                    (node->operation == OP_PAD && !pad_suits_pin(node)))) {
            node->inputs[0] = copy_of(graph, node->inputs[0]);
        }
    }
}

static bool fixed_member_suits(const Node *member, Demands demands) {
    if (member->operation == OP_CUSTOM) /* whose format waits for calibration */
        return !demands.multiplied && !demands.no_zero_point;
    GpnpuFormat format = member->pinned ? member->format : gpnpu_format_plain(GPNPU_I32, 0);
    int bits = 8 * gpnpu_type_bytes(format.type);
    if (bits < demands.least_bits || bits > demands.most_bits ||
        (demands.has_type && format.type != demands.type))
        return false;
    bool may_get_zero_point = format.scale == 0 && format.low == 0;
    if ((format.zero_point != 0 || may_get_zero_point) &&
        (demands.no_zero_point || (demands.multiplied && bits > 8)))
        return false;
    if (format.type == GPNPU_U16 && (demands.multiplied || demands.is_signed))
        return false;
    double peak = format.scale > 0 ? MAX(-(double)format.low, format.high) : 0;
    return peak <= demands.most_levels;
}

static bool needs_own_format(const Group *group, const Node *user, int slot) {
    Demands demands = demands_of_use(user, slot);
    if (!demands.multiplied && !demands.no_zero_point)
        return false;
    const Node *input = user->inputs[slot];
    if (group->fixed_member)
        return !fixed_member_suits(group->fixed_member, demands);
    if (demands.multiplied) /* outputs and indices stay exact, and constants wide for others */
        return group->is_output ||
               (is_committed(input) && (input->integral || node_is_constant(input)));
    return demands.has_type && (is_committed(input) || group->demands.multiplied);
}

/* Some nodes can write only certain formats. */
static void move_pin_to_copy(Graph *graph, Node *node, GHashTable *heirs) {
    const GpnpuFormat *format = &node->format;
    bool recurs =
        node->operation == OP_RECURRENT &&
        (format->zero_point != 0 || (format->type != GPNPU_I8 && format->type != GPNPU_I16));
    bool squares = is_sum_of_squares(node) && format->type != GPNPU_I32;
    if (!node->pinned || !(recurs || squares || node->operation == OP_CUSTOM))
        return;
    Node *copy = copy_of(graph, node);
    copy->pinned = true;
    copy->format = node->format;
    node->pinned = false;
    g_hash_table_insert(heirs, node, copy);
    hand_over_name(graph, node, copy, ".unpinned");
}

static void move_pins_to_copies(Graph *graph) {
    g_autoptr(GHashTable) heirs = g_hash_table_new(NULL, NULL);
    int count = (int)graph->nodes->len;
    for (int index = 0; index < count; index++)
        move_pin_to_copy(graph, graph_node(graph, index), heirs);
    graph_replace_uses(graph, heirs, 0, count);
}

/* A state has its input's format. Where either end's is fixed, a copy lets the two differ. */
static void separate_feeds(Graph *graph) {
    GRAPH_EACH_FEED (output, graph) {
        const Node *input = feed_input(graph, output), *source = fixed_source(output->node);
        bool agree = source && has_pinned_scale(source) && has_pinned_scale(input) &&
                     same_encoding(&source->format, &input->format);
        if (!agree && (source || has_fixed_type(input)))
            output->node = copy_of(graph, output->node);
    }
}

void groups_separate(Graph *graph) {
    move_pins_to_copies(graph);
    graph_tidy(graph);
    separate_movers(graph);
    separate_feeds(graph);
    graph_tidy(graph);

    g_autoptr(Groups) groups = groups_find(graph);
    int count = (int)graph->nodes->len;
    for (int index = 0; index < count; index++) {
        Node *node = graph_node(graph, index);
        for (int i = 0; i < node->input_count; i++)
            if (use_has_format(node, i) &&
                needs_own_format(groups->of_node[node->inputs[i]->index], node, i))
                copy_input(graph, node, i);
    }
    graph_tidy(graph);
}
