/* What counts as saturation of a node, on the device and at its ports. */
#include "compiler/arithmetic/arithmetic.h"

#include "compiler/arithmetic/whole.h"

Arithmetic *arithmetic_new(const Graph *graph, ArithmeticOptions options) {
    return g_memdup2(&(Arithmetic){options, roundings_find(graph), told_apart(graph),
                                   trees_grow(graph, options)},
                     sizeof(Arithmetic));
}

void arithmetic_free(Arithmetic *arithmetic) {
    if (!arithmetic)
        return;
    g_free(arithmetic->roundings);
    g_free(arithmetic->told);
    g_ptr_array_unref(arithmetic->trees);
    g_free(arithmetic);
}

Subject arithmetic_subject(const Arithmetic *arithmetic, const Node *node) {
    bool counts = node->operation != OP_QUANTISE;
    Interval told = arithmetic->told[node->index];
    return subject_within((Subject){node, counts, counts}, &node->format, told.low, told.high);
}

Subject subject_within(Subject subject, const GpnpuFormat *format, double low, double high) {
    subject.below &= low < gpnpu_format_decode(format, format->low) - format->scale / 2;
    subject.above &= high > gpnpu_format_decode(format, format->high) + format->scale / 2;
    return subject;
}

static bool has_gains(const Node *node) {
    for (int part = 0; part < node->part_count; part++)
        if (node->parts[part].gain != 1)
            return true;
    return false;
}

static GpnpuPort port_of(const Node *node, char *name) {
    return (GpnpuPort){.name = name,
                       .shape = node->shape,
                       .format = node->format,
                       .range_low = node->range[0],
                       .range_high = node->range[1],
                       .whole = node_is_whole(node) && !has_gains(node),
                       .part_axis = node->part_axis,
                       .part_count = node->part_count,
                       .parts = node->parts,
                       .width_reason = node->width_reason};
}

GpnpuPort arithmetic_input_port(const Arithmetic *arithmetic, const Node *node) {
    GpnpuPort port = port_of(node, node->name);
    Subject subject = arithmetic_subject(arithmetic, node);
    port.sensitivity = saturation_sensitivity(node);
    port.coherence = node->coherence;
    port.harmless_below = !subject.below;
    port.harmless_above = !subject.above;
    port.float_quotient =
        arithmetic_rounding(arithmetic, node).by_model && node->format.type != GPNPU_I32;
    return port;
}

GpnpuPort arithmetic_output_port(const GraphOutput *output) {
    GpnpuPort port = port_of(output->node, output->name);
    port.mask = output->mask;
    port.whole &= output->mask == 0;
    return port;
}
