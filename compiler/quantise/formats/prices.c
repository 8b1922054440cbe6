/* A layer is priced by the back end's cost model, in a graph of its own with the types in question.
 * A tensor between other kernels costs its bytes at the machine's rates. */
#include "compiler/quantise/formats/prices.h"

#include "compiler/graph/build.h"
#include "compiler/quantise/nodes.h"
#include "compiler/schedule/schedule.h"

#include <inttypes.h>
#include <math.h>

/* Rates are per cycle. */
static const double LANES = 64, OCM_BYTES = 32, EXTERNAL_BYTES = 8;
static const double KERNEL_CYCLES = 100, CURVE_CYCLES = 8;
/* For a layer that does not fit the machine with these types. */
static const double PROHIBITIVE_CYCLES = 1e12;
/* About what 16-bit weights keep of the bits that they share with their inputs. */
enum { WIDE_WEIGHT_LEVELS = 2047 };

Prices *prices_new(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static GpnpuFormat format_for(const Node *node, GpnpuType type) {
    double peak = MAX(-node->range[0], node->range[1]);
    return gpnpu_format_plain(type, (peak > 0 ? peak : 1) / gpnpu_format_plain(type, 1).high);
}

/* Only their zeros and rough sizes count for a kernel's time. */
static void round_roughly(Node *layer, GpnpuType type) {
    int64_t rows = node_weight_rows(layer), columns = node_weight_columns(layer);
    float levels = type == GPNPU_I8 ? INT8_MAX : WIDE_WEIGHT_LEVELS;
    g_free(layer->weights.values);
    g_free(layer->weights.scales);
    layer->weights =
        (QuantisedWeights){type, g_new(int16_t, (rows * columns)), g_new(double, rows)};
    const float *weights = layer->inputs[1]->data;
    float peak = FLT_MIN;
    for (int64_t i = 0; i < rows * columns; i++)
        peak = MAX(peak, fabsf(weights[i]));
    for (int64_t i = 0; i < rows * columns; i++)
        layer->weights.values[i] = (int16_t)(weights[i] / peak * (levels - 1) +
                                             (float)((weights[i] > 0) - (weights[i] < 0)));
    for (int64_t row = 0; row < rows; row++)
        layer->weights.scales[row] = (double)peak / levels;
}

static double price_alone(const Node *layer, GpnpuType type, GpnpuType weight_type) {
    g_autoptr(Graph) graph = graph_new();
    g_autofree Node **inputs = g_new(Node *, layer->input_count);
    bool recurs = layer->operation == OP_RECURRENT;
    for (int i = 0; i < layer->input_count; i++) {
        const Node *input = layer->inputs[i];
        g_autofree char *name = g_strdup_printf("operand%d", i);
        bool are_weights = i == 1 && has_constant_weights(layer);
        inputs[i] = are_weights ? graph_clone(graph, input, NULL)
                    : recurs && i > 1 && node_is_constant(input)
                        ? graph_constant_take(graph, &input->shape, node_values(input))
                        : graph_input(graph, name, &input->shape);
        inputs[i]->format = format_for(input, recurs ? GPNPU_I16 : type);
    }
    Node *alone = graph_clone(graph, layer, inputs);
    alone->format = format_for(layer, recurs                     ? type
                                      : is_sum_of_squares(layer) ? GPNPU_I32
                                                                 : GPNPU_I16);
    alone->integral = false;
    if (has_constant_weights(layer))
        round_roughly(alone, weight_type);
    graph_add_output(graph, "result", alone);
    GpnpuMachine machine = gpnpu_machine_default();
    return fmin(schedule_price(graph, &machine), PROHIBITIVE_CYCLES);
}

/* Layers that agree in all of this take the same time. */
static char *describe(const Node *layer, GpnpuType type, GpnpuType weight_type) {
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, "%d %d %d", layer->operation, type, weight_type);
    const Node *const tensors[] = {layer, layer->inputs[0], layer->inputs[1]};
    for (size_t i = 0; i < G_N_ELEMENTS(tensors); i++) {
        g_autofree char *shape = gpnpu_shape_text(&tensors[i]->shape);
        g_string_append_printf(text, " %s", shape);
    }
    int64_t zeros = has_constant_weights(layer) ? 0 : -1;
    for (int64_t i = zeros ? 0 : node_elements(layer->inputs[1]); i-- > 0;)
        zeros += layer->inputs[1]->data[i] == 0;
    g_string_append_printf(text, " %" PRId64 " %" PRId64, node_macs(layer), zeros);
    return g_string_free(text, FALSE);
}

static double price_of_layer(Prices *prices, const Node *layer, GpnpuType type,
                             GpnpuType weight_type) {
    g_autofree char *key = describe(layer, type, weight_type);
    double *price = g_hash_table_lookup(prices, key);
    if (!price) {
        price = g_new(double, 1);
        *price = node_macs(layer) > 0 ? price_alone(layer, type, weight_type) : 0;
        g_hash_table_insert(prices, g_steal_pointer(&key), price);
    }
    return *price;
}

double price_of_group(Prices *prices, const Group *group, GpnpuType type, GpnpuType weight_type) {
    int bytes = gpnpu_type_bytes(type);
    double cycles = group->is_fused ? 0 : group->moved_elements * bytes / OCM_BYTES;
    cycles += group->external_elements * bytes / EXTERNAL_BYTES;
    for (guint i = 0; prices && i < group->layers->len; i++) {
        const Node *layer = group->layers->pdata[i];
        /* Each operand that is no constant has options of its own, and bears half. */
        cycles += price_of_layer(prices, layer, type, weight_type) /
                  (has_constant_weights(layer) ? 1 : 2);
    }
    return cycles;
}

double price_of_the_rest(const Graph *graph) {
    double cycles = 0;
    GRAPH_EACH_NODE (node, graph) {
        if (node->operation != OP_MAP && node->operation != OP_REDUCE)
            continue;
        double operations =
            (double)node_elements(node->operation == OP_MAP ? node : node->inputs[0]);
        if (node->operation == OP_MAP && node->function >= MAP_SQRT &&
            node->function <= MAP_SOFTPLUS)
            operations *= CURVE_CYCLES;
        cycles += operations / LANES + KERNEL_CYCLES;
    }
    return cycles;
}
