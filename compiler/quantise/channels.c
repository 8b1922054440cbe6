/* Finds each tensor's channels in one walk over the graph: see channels.h. */
#include "compiler/quantise/channels.h"

#include "compiler/graph/view.h"

/* The axis of a tensor's channels, and whether they are known to differ in kind. */
typedef struct {
    int axis;
    bool distinct;
} Lead;

Channels channels_along(const GpnpuShape *shape, int axis) {
    if (axis == NO_AXIS || shape->extents[axis] > MOST_CHANNELS)
        return (Channels){NO_AXIS, 1, MAX(gpnpu_shape_elements(shape), 1)};
    return (Channels){axis, shape->extents[axis], view_dense(shape).strides[axis]};
}

int channels_axis_in_view(const Node *view, int axis) {
    const Node *input = view->inputs[0];
    int64_t inner = view_dense(&input->shape).strides[axis], count = input->shape.extents[axis];
    GpnpuShape around = {3, {node_elements(input) / (inner * count), count, inner}};
    View indices[3];
    bool splits = view_split(&view->shape, &view->view, &around, indices);
    int found = NO_AXIS;
    for (int own = 0; own < view->shape.rank && count > 1; own++) {
        int64_t stride =
            splits ? indices[1].strides[own] : view->view.strides[own] % (inner * count);
        if (view->shape.extents[own] == 1 || stride == 0)
            continue;
        if (found != NO_AXIS)
            return NO_AXIS;
        found = own;
    }
    return found == NO_AXIS ? view->shape.rank - 1 : found;
}

int64_t channels_source_in_view(const Node *view, int axis, int view_axis, int64_t index) {
    const GpnpuShape *input = &view->inputs[0]->shape;
    int64_t element = view->view.offset + index * view->view.strides[view_axis];
    return element / view_dense(input).strides[axis] % input->extents[axis];
}

static Lead last_axis(const Node *node) {
    return (Lead){node->shape.rank - 1, false};
}

/* The one axis along which a repeated constant varies, or NO_AXIS. */
static int axis_of_constant(const Node *node) {
    int found = NO_AXIS;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (node->shape.extents[axis] == 1 ||
            (node->operation == OP_VIEW && node->view.strides[axis] == 0))
            continue;
        if (found != NO_AXIS)
            return NO_AXIS;
        found = axis;
    }
    return found;
}

static Lead lead_of_map(const Node *node, const Lead *leads) {
    Lead lead = {NO_AXIS, false};
    for (int i = node->input_count; i-- > 0;) {
        Lead own = leads[node->inputs[i]->index];
        if (!node_is_constant(node->inputs[i]) && (own.distinct || !lead.distinct))
            lead = own;
    }
    if (!lead.distinct && node_is_map(node, MAP_MUL) && node_is_constant(node->inputs[1]) &&
        axis_of_constant(node->inputs[1]) != NO_AXIS)
        lead.axis = axis_of_constant(node->inputs[1]);
    return lead.axis == NO_AXIS ? last_axis(node) : lead;
}

/* A concat of one tensor's own slices, or of tensors that all have the same parts, only lengthens
 * the channels that they have. */
static Lead lead_of_concat(const Node *node, const Lead *leads) {
    Lead first = leads[node->inputs[0]->index];
    bool one_tensor = true, same_parts = first.distinct;
    for (int i = 1; i < node->input_count; i++) {
        Lead own = leads[node->inputs[i]->index];
        one_tensor &= node_base(node->inputs[i]) == node_base(node->inputs[0]);
        same_parts &= own.distinct && own.axis == first.axis;
    }
    return one_tensor || same_parts ? first : (Lead){node->axis, true};
}

static Lead lead_of_node(const Node *node, const Lead *leads, Calibration *calibration) {
    Lead lead = node->input_count ? leads[node->inputs[0]->index] : last_axis(node);
    switch (node->operation) {
    case OP_INPUT: {
        double back = calibration_of(calibration, node)->axis;
        return back >= 1 && back < node->shape.rank ? (Lead){lead.axis - (int)back, true} : lead;
    }
    case OP_VIEW:
        if (lead.axis != NO_AXIS)
            lead.axis = channels_axis_in_view(node, lead.axis);
        return lead.axis == NO_AXIS ? last_axis(node) : lead;
    case OP_CONCAT: return lead_of_concat(node, leads);
    case OP_MAP: return lead_of_map(node, leads);
    case OP_PAD:
    case OP_QUANTISE: return lead;
    case OP_REDUCE: return lead.axis < node->shape.rank ? lead : last_axis(node);
    default: return last_axis(node);
    }
}

Channels *channels_of_graph(const Graph *graph, Calibration *calibration) {
    g_autofree Lead *leads = g_new0(Lead, graph->nodes->len + 1);
    Channels *channels = g_new0(Channels, graph->nodes->len + 1);
    GRAPH_EACH_NODE (node, graph) {
        leads[node->index] = lead_of_node(node, leads, calibration);
        int axis = node_elements(node) > 0 ? leads[node->index].axis : NO_AXIS;
        channels[node->index] = channels_along(&node->shape, axis);
    }
    return channels;
}
