/* Finds the groups by union-find over the movers, and gathers what is known of each. */
#include "compiler/quantise/formats/groups.h"

#include "compiler/graph/bounds.h"
#include "compiler/graph/feeds.h"
#include "compiler/graph/suppression.h"
#include "compiler/kernels/custom.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

/* A clamp this many times beyond all that was seen is a safeguard, and no guide to the range. */
static const double FURTHEST_CLAMP = 32;

static const Demands NO_DEMANDS = {.least_bits = 8, .most_bits = 32, .most_levels = INFINITY};

bool use_has_format(const Node *node, int slot) {
    if (node->operation == OP_CUSTOM)
        return node->inputs[slot]->operation != OP_CONSTANT;
    return slot != 1 || !has_constant_weights(node);
}

static Demands demands_of_type(GpnpuType type) {
    int bits = 8 * gpnpu_type_bytes(type);
    return (Demands){bits, bits, .has_type = true, .type = type, .most_levels = INFINITY};
}

/* Each weight of a row may round up by half a step, and the row's total may have rounded down. */
static double paired_levels(const Node *product, int slot) {
    const double length = (double)node_weight_columns(product), slack = 1.125;
    if (!product->row_sum)
        return floor(sqrt(0.5 * INT32_MAX / length));
    return slot == 0 ? INT16_MAX
                     : floor(INT32_MAX / (slack * product->row_sum * INT16_MAX + length / 2));
}

Demands demands_of_use(const Node *node, int slot) {
    Demands demands = NO_DEMANDS;
    if (node->operation == OP_CUSTOM) {
        demands = demands_of_type(custom_input_type(node, slot));
        demands.no_zero_point = true;
    } else if (node->operation == OP_RECURRENT) {
        demands.least_bits = 16;
        demands.no_zero_point = demands.is_signed = true;
    } else if (node_is_product(node)) {
        demands.multiplied = true;
        if (!has_constant_weights(node)) {
            demands.most_bits = 16;
            demands.no_zero_point = true;
            demands.most_levels = paired_levels(node, slot);
        }
    }
    return demands;
}

static void add_demands(Demands *demands, Demands more) {
    demands->most_bits = MIN(demands->most_bits, more.most_bits);
    demands->least_bits = MIN(MAX(demands->least_bits, more.least_bits), demands->most_bits);
    demands->multiplied |= more.multiplied;
    demands->no_zero_point |= more.no_zero_point;
    demands->is_signed |= more.is_signed;
    demands->most_levels = MIN(demands->most_levels, more.most_levels);
    if (more.has_type) {
        demands->has_type = true;
        demands->type = more.type;
    }
}

static int data_input_count(const Node *node) {
    if (!node_only_moves(node))
        return 0;
    return node->operation == OP_GATHER ? 1 : node->input_count;
}

static int find_root(int *parents, int index) {
    while (parents[index] != index)
        index = parents[index] = parents[parents[index]];
    return index;
}

static void join(int *parents, const Node *one, const Node *other) {
    int first = find_root(parents, one->index), second = find_root(parents, other->index);
    parents[MAX(first, second)] = MIN(first, second);
}

static void group_free(void *pointer) {
    Group *group = pointer;
    g_ptr_array_unref(group->members);
    g_ptr_array_unref(group->layers);
    g_free(group);
}

static bool *find_formatted(const Graph *graph) {
    bool *formatted = g_new0(bool, graph->nodes->len);
    GRAPH_EACH_NODE (node, graph) {
        formatted[node->index] = node->operation != OP_CONSTANT;
        for (int i = 0; i < node->input_count; i++)
            formatted[node->inputs[i]->index] |= use_has_format(node, i);
    }
    for (guint i = 0; i < graph->outputs->len; i++)
        formatted[g_array_index(graph->outputs, GraphOutput, i).node->index] = true;
    return formatted;
}

static void join_members(Groups *groups, const Graph *graph) {
    g_autofree bool *formatted = find_formatted(graph);
    g_autofree int *parents = g_new(int, graph->nodes->len);
    GRAPH_EACH_NODE (node, graph) {
        parents[node->index] = node->index;
        for (int i = 0; i < data_input_count(node); i++)
            join(parents, node, node->inputs[i]);
    }
    GRAPH_EACH_FEED (output, graph)
        join(parents, output->node, feed_input(graph, output));
    GRAPH_EACH_NODE (node, graph) {
        if (!formatted[node->index])
            continue;
        Group **group = &groups->of_node[find_root(parents, node->index)];
        if (!*group) {
            *group = g_new(Group, 1);
            **group = (Group){g_ptr_array_new(), g_ptr_array_new(), .demands = NO_DEMANDS,
                              .is_residual = true};
            g_ptr_array_add(groups->all, *group);
        }
        groups->of_node[node->index] = *group;
        g_ptr_array_add((*group)->members, node);
    }
}

static void pin(Group *group, const GpnpuFormat *format) {
    GpnpuFormat earlier = group->is_pinned ? group->pinned : *format;
    group->is_pinned = true;
    group->pinned = *format;
    group->pinned.low = MIN(earlier.low, format->low);
    group->pinned.high = MAX(earlier.high, format->high);
}

static void note_member(Group *group, Node *node) {
    double elements = (double)node_elements(node);
    if (node->operation == OP_INPUT || node->operation == OP_CONSTANT)
        group->external_elements += elements;
    else if (!node_only_moves(node))
        group->moved_elements += elements;

    if (!group->fixed_member && has_fixed_type(node))
        group->fixed_member = node;
    if (has_pinned_scale(node))
        pin(group, &node->format);
    else if (node->pinned)
        add_demands(&group->demands, demands_of_type(node->format.type));
    if (node->operation == OP_RECURRENT) {
        add_demands(&group->demands, (Demands){.least_bits = 8,
                                               .most_bits = 16,
                                               .multiplied = true,
                                               .no_zero_point = true,
                                               .is_signed = true,
                                               .most_levels = INFINITY});
        g_ptr_array_add(group->layers, node);
    } else if (is_sum_of_squares(node) || node->operation == OP_SUPPRESS ||
               node->operation == OP_CUSTOM) {
        /* A kernel has the last word on its format, later. */
        add_demands(&group->demands, demands_of_type(GPNPU_I32));
    }
}

static bool is_discontinuous(const Node *node) {
    if (node->operation == OP_MAP)
        return (node->function >= MAP_FLOOR && node->function <= MAP_EXPONENT) ||
               node->function == MAP_QUOTIENT || node->function == MAP_REMAINDER ||
               node->function == MAP_LESS || node->function == MAP_EQUAL;
    return node->operation == OP_QUANTISE || node->operation == OP_SUPPRESS ||
           is_reduce(node, REDUCE_ARGMAX);
}

static bool magnifies_small_values(const Node *node) {
    float exponent = 0;
    return node_is_map(node, MAP_LOG) ||
           (node_is_map(node, MAP_POW) && node_is_uniform(node->inputs[1], &exponent) &&
            exponent < 1);
}

/* A detector's scores come from 16 bits at best, and more would only double their traffic. */
static bool are_detection_scores(const Node *user, int slot) {
    enum { LEAST_SCORES = 1 << 15 };
    return user->operation == OP_SUPPRESS && slot == SUPPRESS_SCORES &&
           node_elements(user->inputs[slot]) >= LEAST_SCORES &&
           node_base(user->inputs[slot])->operation != OP_INPUT;
}

static void note_use(Group *group, Node *user, int slot) {
    const Node *input = user->inputs[slot];
    add_demands(&group->demands, demands_of_use(user, slot));
    group->is_compared |= is_discontinuous(user) && !are_detection_scores(user, slot);
    group->has_logarithm |= slot == 0 && magnifies_small_values(user);
    if (node_is_product(user)) {
        g_ptr_array_add(group->layers, user);
    } else if (slot >= data_input_count(user)) {
        group->is_residual &= node_is_map(user, MAP_ADD) || is_reduce(user, REDUCE_SUM);
        group->moved_elements +=
            (double)MIN(node_elements(input), 2 * node_elements(node_base(input)));
    }
}

static bool is_elementwise(const Node *node) {
    return node->operation == OP_MAP || node->operation == OP_QUANTISE;
}

/* The one node that reads each group from outside it, by the index of its first member. A group
 * with several readers, or none, has its first member instead. */
static Node **find_sole_readers(const Groups *groups, const Graph *graph) {
    Node **readers = g_new0(Node *, graph->nodes->len);
    GRAPH_EACH_NODE (node, graph) {
        for (int i = data_input_count(node); i < node->input_count; i++) {
            if (!use_has_format(node, i))
                continue;
            Node *first = groups->of_node[node->inputs[i]->index]->members->pdata[0];
            Node **reader = &readers[first->index];
            *reader = !*reader || *reader == node ? node : first;
        }
    }
    return readers;
}

static void note_sole_reader(Group *group, const Node *reader) {
    const Node *first = group->members->pdata[0];
    if (!reader || reader == first || group->is_output)
        return;
    group->is_fused = group->members->len == 1 && is_elementwise(first) &&
                      (is_elementwise(reader) || reader->operation == OP_REDUCE);
    /* So that a quantised model rounds once, where it says. */
    if (reader->operation == OP_QUANTISE && !group->is_pinned && !group->demands.has_type &&
        !group->demands.multiplied)
        pin(group, &reader->format);
}

Groups *groups_find(const Graph *graph) {
    Groups *groups = g_new(Groups, 1);
    *groups =
        (Groups){g_ptr_array_new_with_free_func(group_free), g_new0(Group *, graph->nodes->len)};
    join_members(groups, graph);
    GRAPH_EACH_NODE (node, graph) {
        if (groups->of_node[node->index])
            note_member(groups->of_node[node->index], node);
        for (int i = 0; i < node->input_count; i++)
            if (use_has_format(node, i))
                note_use(groups->of_node[node->inputs[i]->index], node, i);
    }
    for (guint i = 0; i < graph->outputs->len; i++) {
        const Node *output = g_array_index(graph->outputs, GraphOutput, i).node;
        groups->of_node[output->index]->is_output |= /* a cache is multiplied as it lies */
            g_array_index(graph->outputs, GraphOutput, i).position == NO_FEED;
        groups->of_node[output->index]->external_elements += (double)node_elements(output);
    }
    g_autofree Node **readers = find_sole_readers(groups, graph);
    for (guint i = 0; i < groups->all->len; i++) {
        Group *group = groups->all->pdata[i];
        note_sole_reader(group, readers[((Node *)group->members->pdata[0])->index]);
    }
    return groups;
}

void groups_free(Groups *groups) {
    g_ptr_array_unref(groups->all);
    g_free((void *)groups->of_node);
    g_free(groups);
}

static bool is_known(Tightness tightness, double bound, double peak) {
    return tightness == BOUND_REACHED ||
           (tightness == BOUND_CLAMPED && (fabs(bound) <= FURTHEST_CLAMP * peak || peak == 0));
}

/* What is known is not measured. */
static Statistics statistics_of(const Node *node, const Bounds *bounds, Calibration *calibration) {
    Statistics statistics = *calibration_of(calibration, node);
    Bounds known = bounds[node->index];
    double peak = interval_peak(statistics.range);
    bool low = is_known(known.low, known.interval.low, peak);
    bool high = is_known(known.high, known.interval.high, peak);
    if (low)
        statistics.range.low = statistics.narrow.low = known.interval.low;
    if (high)
        statistics.range.high = statistics.narrow.high = known.interval.high;
    if (low && high)
        statistics.risk = statistics.tail = 0;
    if (node->integral)
        statistics.grid = 1;
    else if (node_is_map(node, MAP_COPY) && has_pinned_scale(node_base(node->inputs[0])))
        statistics.grid = node_base(node->inputs[0])->format.scale;
    return statistics;
}

static void add_pad_value(Group *group, float value) {
    group->range = interval_union(group->range, (Interval){value, value});
    group->narrow = interval_union(group->narrow, (Interval){value, value});
    group->grid = group->grid < 0 || fmod(value, group->grid) == 0 ? group->grid : 0;
}

static void add_source(Group *group, const Node *node, Statistics statistics) {
    if (node->operation == OP_INPUT && statistics.grid == PCM_STEP) {
        group->is_audio = true;
        statistics.grid = 0;
    }
    group->range = interval_union(group->range, statistics.range);
    group->narrow = interval_union(group->narrow, statistics.narrow);
    group->sensitivity += statistics.sensitivity;
    group->risk += statistics.risk;
    group->tail = MAX(group->tail, statistics.tail);
    group->holds_squares |= is_power(node);
    if (node->operation != OP_CONSTANT || interval_peak(statistics.range) > 0)
        group->grid = group->grid < 0 || group->grid == statistics.grid ? statistics.grid : 0;
}

/* The sources of a group are the members that compute, and a pad's value. */
static void describe(Group *group, const Bounds *bounds, Calibration *calibration) {
    group->integral = true;
    group->grid = -1;
    for (guint i = 0; i < group->members->len; i++) {
        Node *node = group->members->pdata[i];
        group->bounds = interval_union(group->bounds, bounds[node->index].interval);
        group->integral &= node->integral;
        if (node->operation == OP_PAD && counts_as_finite(node->padding.value))
            add_pad_value(group, node->padding.value);
        if (!node_only_moves(node))
            add_source(group, node, statistics_of(node, bounds, calibration));
    }
    group->grid = group->integral ? 1 : MAX(group->grid, 0);
    group->range = interval_clamp(group->range, group->bounds);
    group->narrow = interval_clamp(group->narrow, group->bounds);
}

static void annotate(Node *node, const Bounds *bounds, Calibration *calibration) {
    const Node *base = node_base(node);
    const Statistics *measured = calibration_of(calibration, base);
    Interval range = measured->has_range && base->operation != OP_CONSTANT
                         ? measured->range
                         : statistics_of(base, bounds, calibration).range;
    node->range[0] = (float)statistics_as_saved(range.low);
    node->range[1] = (float)statistics_as_saved(range.high);
    /* An older range file has only the sensitivity of all the elements together. */
    node->sensitivity = measured->peak_sensitivity > 0
                            ? measured->peak_sensitivity
                            : measured->sensitivity / (double)MAX(node_elements(base), 1);
    node->coherence = measured->coherence;
}

void groups_describe(Groups *groups, const Graph *graph, Calibration *calibration) {
    g_autofree Bounds *bounds = bounds_of_graph(graph);
    for (guint i = 0; i < groups->all->len; i++)
        describe(groups->all->pdata[i], bounds, calibration);
    GRAPH_EACH_NODE (node, graph)
        annotate(node, bounds, calibration);
}
