/* Follows each mixer's channels forwards, with interval arithmetic on each. */
#include "compiler/passes/channel_sets.h"

#include "compiler/graph/functions.h"

static const Interval ANYTHING = {-INFINITY, INFINITY};

static bool has_own_rows(const Node *node) {
    return node_is_product(node) && node->inputs[1]->operation == OP_CONSTANT &&
           !node->inputs[1]->pinned && !node->inputs[1]->rest && !node->integral &&
           node_weight_rows(node) == product_channels(node);
}

bool is_mixer(const Node *node) {
    return has_own_rows(node) && node->product.groups == 1;
}

bool is_depthwise(const Node *node) {
    return has_own_rows(node) && node->product.groups > 1 &&
           node->product.groups == last_extent(node) &&
           node->product.groups == last_extent(node->inputs[0]);
}

/* The axis of a view that runs through all of its input's `axis` and nothing else; or -1. */
static int axis_through_view(const Node *node, int axis) {
    const GpnpuShape *source = &node->inputs[0]->shape;
    View indices[GPNPU_MAX_RANK];
    if (!view_split(&node->shape, &node->view, source, indices))
        return -1;
    int found = -1;
    for (int own = 0; own < node->shape.rank; own++)
        if (node->shape.extents[own] == source->extents[axis] && indices[axis].strides[own] == 1)
            found = own;
    for (int other = 0; found >= 0 && other < source->rank; other++)
        if (other != axis && indices[other].strides[found] != 0)
            return -1;
    return found;
}

static bool varies_only_by_channel(Node *constant, int axis) {
    g_autofree float *values = channel_values(constant);
    return !node_base(constant)->pinned &&
           (node_is_uniform(constant, NULL) || (values && axis == constant->shape.rank - 1));
}

static int axis_of_map(const Node *node, const Channels *all) {
    int axis = -1;
    for (int i = 0; i < node->input_count; i++)
        axis = MAX(axis, all[node->inputs[i]->index].axis);
    for (int i = 0; i < node->input_count && axis >= 0; i++)
        if (node_is_constant(node->inputs[i]) ? !varies_only_by_channel(node->inputs[i], axis)
                                              : all[node->inputs[i]->index].axis != axis)
            return -1;
    return axis;
}

/* The axis of a node that has the channels of its inputs; or -1. */
static int inherited_axis(const Node *node, const Channels *all) {
    if (node->operation == OP_MAP || node->operation == OP_QUANTISE)
        return axis_of_map(node, all);
    int axis = node->input_count ? all[node->inputs[0]->index].axis : -1;
    if (axis < 0)
        return -1;
    switch (node->operation) {
    case OP_VIEW: return axis_through_view(node, axis);
    case OP_PAD:
        return node->shape.extents[axis] == node->inputs[0]->shape.extents[axis] ? axis : -1;
    case OP_REDUCE: return axis < node->shape.rank ? axis : -1;
    default: return is_depthwise(node) && axis == node->shape.rank - 1 ? axis : -1;
    }
}

static Interval scaled(Interval x, double factor, double term) {
    if (factor == 0)
        return (Interval){term, term};
    return factor > 0 ? (Interval){x.low * factor + term, x.high * factor + term}
                      : (Interval){x.high * factor + term, x.low * factor + term};
}

static Interval values_of_input(const Node *input, const Channels *all, int axis, int64_t channel) {
    if (all[input->index].axis == axis)
        return all[input->index].values[channel];
    const Node *base = node_base(input);
    return base->operation == OP_QUANTISE ? format_interval(&base->format) : ANYTHING;
}

/* Most rows are soon seen to vary by more than any clamp or rounding hides. */
static Interval values_of_product(const Node *node, const Channels *all, int64_t row) {
    const Product *product = &node->product;
    const Node *image = node->inputs[0];
    int64_t columns = node_weight_columns(node), depth = last_extent(node->inputs[1]);
    const float *weights = node->inputs[1]->data + row * columns;
    Interval sum = scaled(ANYTHING, 0, product->bias ? product->bias[row] : 0);
    for (int64_t column = 0; column < columns && sum.high - sum.low < INFINITY; column++) {
        if (is_negligible(weights[column]))
            continue;
        Interval term = scaled(values_of_input(image, all, image->shape.rank - 1,
                                               product->groups > 1 ? row : column % depth),
                               weights[column], 0);
        sum = (Interval){sum.low + term.low, sum.high + term.high};
        if (sum.low < 0 && sum.high > 1)
            sum = ANYTHING;
    }
    sum = sum.high - sum.low < INFINITY ? sum : ANYTHING;
    sum = scaled(sum, product->gain ? product->gain[row] : 1,
                 product->offset ? product->offset[row] : 0);
    return interval_clamp(sum, (Interval){product->low, product->high});
}

static Interval values_of_map(const Node *node, const Channels *all, int64_t channel) {
    double lows[MAP_MAX_ARITY] = {0}, highs[MAP_MAX_ARITY] = {0};
    bool constant = true;
    for (int i = 0; i < node->input_count; i++) {
        Reading input = reading_of(node->inputs[i]);
        int axis = all[node->index].axis;
        Interval own = node_is_constant(node->inputs[i]) && input.base->operation == OP_CONSTANT
                           ? scaled(ANYTHING, 0,
                                    node_value(input.base, input.view.offset +
                                                               channel * input.view.strides[axis]))
                           : values_of_input(node->inputs[i], all, axis, channel);
        lows[i] = own.low;
        highs[i] = own.high;
        constant &= own.low == own.high;
    }
    MapFunction function = node->function;
    if (!constant && function != MAP_ADD && function != MAP_MIN && function != MAP_MAX)
        return ANYTHING;
    return (Interval){map_evaluate(function, lows[0], lows[1], lows[2]),
                      map_evaluate(function, highs[0], highs[1], highs[2])};
}

/* A value near a tie might round either way on the device. */
static double rounded(const GpnpuFormat *format, double value, double doubt) {
    return gpnpu_format_decode(format, gpnpu_format_encode(format, value + doubt * format->scale));
}

static Interval values_of(const Node *node, const Channels *all, int64_t channel) {
    const double doubt = 0.01;
    if (node_is_product(node))
        return values_of_product(node, all, channel);
    if (node->operation == OP_MAP)
        return values_of_map(node, all, channel);
    Interval x = all[node->inputs[0]->index].values[channel];
    if (node->operation == OP_QUANTISE)
        return (Interval){rounded(&node->format, x.low, -doubt),
                          rounded(&node->format, x.high, doubt)};
    if (node->operation == OP_PAD)
        return interval_union(x, (Interval){node->padding.value, node->padding.value});
    if (node->operation == OP_VIEW || node->reduction == REDUCE_MAX ||
        node->reduction == REDUCE_MIN)
        return x;
    double terms = (double)node_elements(node->inputs[0]) / (double)node_elements(node);
    return node->reduction == REDUCE_SUM ? scaled(x, terms, 0) : ANYTHING;
}

static Channels *set_of(Channels *all, const Node *node) {
    Channels *own = &all[node->index];
    while (&all[own->set] != own)
        own = &all[own->set = all[own->set].set];
    return own;
}

static void link_inputs(Channels *all, const Node *node, bool inherits) {
    for (int i = 0; i < node->input_count; i++) {
        const Node *input = node->inputs[i];
        int axis = all[input->index].axis;
        Channels *set = set_of(all, input), *own = set_of(all, node);
        if (axis >= 0 && inherits) {
            own->fixed |= set->fixed;
            set->set = own->set;
        } else if (!is_mixer(node) || axis != input->shape.rank - 1) {
            set->fixed = true;
        }
    }
}

Channels *channels_find(const Graph *graph) {
    Channels *all = g_new0(Channels, graph->nodes->len + 1);
    GRAPH_EACH_NODE (node, graph) {
        int axis = inherited_axis(node, all);
        bool starts = is_mixer(node) && node->product.members == 1;
        Channels *own = &all[node->index];
        *own = (Channels){starts ? node->shape.rank - 1 : axis, node->index,
                          .fixed = node->pinned && node->operation != OP_QUANTISE};
        link_inputs(all, node, axis >= 0);
        if (own->axis < 0)
            continue;
        own->values = g_new(Interval, node->shape.extents[own->axis]);
        for (int64_t channel = 0; channel < node->shape.extents[own->axis]; channel++) {
            Interval values = values_of(node, all, channel);
            own->values[channel] = values.low <= values.high ? values : ANYTHING;
        }
    }
    for (guint i = 0; i < graph->outputs->len; i++)
        set_of(all, g_array_index(graph->outputs, GraphOutput, i).node)->fixed = true;
    GRAPH_EACH_NODE (node, graph)
        all[node->index].set = set_of(all, node)->set;
    return all;
}

void channels_free(Channels *channels, int count) {
    for (int index = 0; index < count; index++)
        g_free(channels[index].values);
    g_free(channels);
}
