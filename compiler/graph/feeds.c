/* Finds a graph's feeds, and checks each new one. */
#include "compiler/graph/feeds.h"

#include "compiler/graph/build.h"
#include "compiler/graph/view.h"

static GraphOutput *output_at(const Graph *graph, guint index) {
    return &g_array_index(graph->outputs, GraphOutput, index);
}

GraphOutput *graph_next_feed(const Graph *graph, const GraphOutput *previous) {
    guint first = previous ? (guint)(previous - output_at(graph, 0)) + 1 : 0;
    for (guint index = first; index < graph->outputs->len; index++)
        if (output_at(graph, index)->feeds != NO_FEED)
            return output_at(graph, index);
    return NULL;
}

int graph_feeder(const Graph *graph, guint input) {
    GRAPH_EACH_FEED (output, graph)
        if (output->feeds == (int)input)
            return (int)(output - output_at(graph, 0));
    return NO_FEED;
}

bool graph_is_state(const Graph *graph, const Node *node) {
    GRAPH_EACH_FEED (output, graph)
        if (output->node == node || feed_input(graph, output) == node)
            return true;
    return false;
}

Node *graph_write_row(Graph *graph, Node *cache, Node *row, Node *rows, Node *position) {
    int64_t count = cache->shape.extents[0], columns = node_elements(row);
    Node *parts[] = {graph_reshape(graph, cache, SHAPE(count, columns)), NULL};
    parts[1] = graph_reshape(graph, row, SHAPE(1, columns));
    Node *table = graph_concat(graph, 0, 2, parts);
    Node *is_written = graph_binary(graph, MAP_EQUAL, rows, position);
    Node *last = graph_fill(graph, SHAPE_SCALAR, (float)count);
    Node *indices = graph_map(graph, MAP_SELECT, is_written, last, rows);
    return graph_reshape(graph, graph_gather(graph, table, indices), &cache->shape);
}

static const Node *under_reshapes(const Node *node) {
    while (node->operation == OP_VIEW && view_is_dense(&node->shape, &node->view) &&
           node_elements(node) == node_elements(node->inputs[0]))
        node = node->inputs[0];
    return node;
}

Cache cache_of(const Node *gather) {
    if (gather->operation != OP_GATHER || gather->shape.rank != 2)
        return (Cache){0};
    const Node *concat = gather->inputs[0], *position = gather->inputs[1];
    while (position->input_count > 0)
        position = position->inputs[0];
    bool is_cache = concat->operation == OP_CONCAT && concat->input_count == 2 &&
                    concat->user_count == 1 && concat->axis == 0 &&
                    gpnpu_shape_equal(&concat->inputs[0]->shape, &gather->shape) &&
                    concat->inputs[1]->shape.extents[0] == 1 &&
                    position->format.type == GPNPU_I32 && position->format.scale == 1;
    return is_cache ? (Cache){gather, concat->inputs[0], concat->inputs[1], position} : (Cache){0};
}

bool feed_is_cache(const Graph *graph, const GraphOutput *output, Cache *cache) {
    *cache = cache_of(under_reshapes(output->node));
    return output->position != NO_FEED && cache->gather &&
           cache->position == graph->inputs->pdata[output->position] &&
           under_reshapes(cache->rows) == feed_input(graph, output);
}

int64_t graph_context(const Graph *graph) {
    int64_t context = 0;
    GRAPH_EACH_FEED (output, graph) {
        int64_t rows = feed_input(graph, output)->shape.extents[0];
        if (output->position != NO_FEED)
            context = context ? MIN(context, rows) : rows;
    }
    return context;
}

static const char *port_name(const Graph *graph, bool is_input, guint index) {
    return is_input ? ((Node *)graph->inputs->pdata[index])->name : output_at(graph, index)->name;
}

static int find_port(const Graph *graph, bool is_input, const char *name, GError **error) {
    guint count = is_input ? graph->inputs->len : graph->outputs->len;
    g_autoptr(GString) names = g_string_new(count ? "" : "none");
    for (guint index = 0; index < count; index++) {
        if (g_str_equal(port_name(graph, is_input, index), name))
            return (int)index;
        g_string_append_printf(names, "%s'%s'", index ? ", " : "",
                               port_name(graph, is_input, index));
    }
    gpnpu_fail(error, GPNPU_ERROR_INPUT, "the model has no %s '%s'; it has %s",
               is_input ? "input" : "output", name, names->str);
    return -1;
}

static GpnpuShape without_unit_axes(const GpnpuShape *shape) {
    GpnpuShape rest = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->extents[axis] != 1)
            rest.extents[rest.rank++] = shape->extents[axis];
    return rest;
}

static bool check_suits(const GraphOutput *output, const Node *input, GError **error) {
    GpnpuShape made = without_unit_axes(&output->node->shape);
    GpnpuShape taken = without_unit_axes(&input->shape);
    bool is_flat = made.rank == 1 && made.extents[0] == node_elements(input);
    if (!gpnpu_shape_equal(&made, &taken) && !is_flat) {
        g_autofree char *made_text = gpnpu_shape_text(&output->node->shape);
        g_autofree char *taken_text = gpnpu_shape_text(&input->shape);
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "output '%s' is %s, but input '%s' takes %s",
                          output->name, made_text, input->name, taken_text);
    }
    return output->node->integral || !input->integral ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "output '%s' may hold fractions, but input '%s' takes whole numbers",
                      output->name, input->name);
}

bool graph_add_feed(Graph *graph, const char *output_name, const char *input_name, GError **error) {
    int from = find_port(graph, false, output_name, error);
    int to = from < 0 ? -1 : find_port(graph, true, input_name, error);
    if (to < 0)
        return false;
    GraphOutput *output = output_at(graph, (guint)from);
    if (output->feeds != to && (output->feeds != NO_FEED || graph_feeder(graph, to) != NO_FEED))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "output '%s' or input '%s' is in two feeds",
                          output_name, input_name);
    for (guint index = 0; index < graph->outputs->len; index++)
        if (output_at(graph, index)->is_length &&
            (output_at(graph, index)->length_of == from || (int)index == from))
            return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                              "output '%s' cannot be fed, since its length depends on the data",
                              output_name);
    if (!check_suits(output, graph->inputs->pdata[to], error))
        return false;
    output->feeds = to;
    return true;
}
