/* The nominal machine is qc-n, and the work of its units is added up with no overlap. */
#include "compiler/quantise/formats/prices.h"

#include "compiler/quantise/nodes.h"
#include "compiler/quantise/round/weights.h"

#include <math.h>

/* Rates are per cycle. */
static const double LANES = 64, PRODUCTS_PER_LANE = 16, OCM_BYTES = 32, EXTERNAL_BYTES = 8;
static const double TASK_CYCLES = 200, TRANSCENDENTAL_CYCLES = 16;

static double mac_cycles(const Node *node, double products_each) {
    double dots = (double)node_macs(node) / (double)node_weight_columns(node);
    return dots / LANES * ceil(products_each / PRODUCTS_PER_LANE);
}

static double layer_cycles(const Node *node, int input_bytes, int weight_bytes) {
    double length =
        node->operation == OP_MATMUL ? weights_span(node) : (double)node_weight_columns(node);
    double passes = input_bytes == 4 ? 4.0 / weight_bytes : 1;
    double link = (double)node_weight_rows(node) * length * weight_bytes / EXTERNAL_BYTES;
    return passes * (mac_cycles(node, length * input_bytes * weight_bytes) + TASK_CYCLES + link);
}

double price_of_group(const Group *group, GpnpuType type, GpnpuType weight_type) {
    int bytes = gpnpu_type_bytes(type);
    double cycles = group->is_fused ? 0 : group->moved_elements * bytes / OCM_BYTES;
    cycles += group->external_elements * bytes / EXTERNAL_BYTES;
    for (guint i = 0; i < group->layers->len; i++) {
        const Node *node = group->layers->pdata[i];
        if (has_constant_weights(node))
            cycles += layer_cycles(node, bytes, gpnpu_type_bytes(weight_type));
        else /* half of it, as the other operand has its own options */
            cycles += mac_cycles(node, (double)node_weight_columns(node) * bytes * bytes) / 2;
    }
    return cycles;
}

double price_of_the_rest(const Graph *graph) {
    double cycles = 0;
    GRAPH_EACH_NODE (node, graph) {
        double operations = (double)node_elements(node);
        if (node_is_product(node))
            operations += (double)node_macs(node) / (double)node_weight_columns(node);
        else if (node->operation == OP_RECURRENT)
            operations = (double)node_elements(node->inputs[0]) * 2 * TRANSCENDENTAL_CYCLES;
        else if (node->operation == OP_REDUCE)
            operations = (double)node_elements(node->inputs[0]);
        else if (node->operation != OP_MAP)
            continue;
        else if (node->function >= MAP_SQRT && node->function <= MAP_SOFTPLUS)
            operations *= TRANSCENDENTAL_CYCLES;
        cycles += operations / LANES + TASK_CYCLES / 2;
    }
    return cycles;
}
