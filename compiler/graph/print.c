/* Writes a graph as text, in the form that parse.c reads: see docs/ir.md. */
#include "compiler/graph/text.h"

#include "compiler/graph/functions.h"
#include "compiler/graph/view.h"
#include "isa/width_reason.h"

#include <inttypes.h>
#include <math.h>

enum { BRIEF_VALUES = 8 };

typedef struct {
    GString *text;
    bool exact;
} Printer;

/* Escaped as in a URI, so that a name is one word and harmless to a terminal. */
static void print_name(Printer *printer, const char *before, const char *name) {
    g_string_append(printer->text, before);
    g_string_append_uri_escaped(printer->text, name, "/:+@", FALSE);
}

static void print_number(Printer *printer, const char *before, double value, const char *exact) {
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_ascii_formatd(digits, sizeof digits, printer->exact ? exact : "%.5g", value);
    g_string_append_printf(printer->text, "%s%s", before, digits);
}

static void print_float(Printer *printer, const char *before, float value) {
    print_number(printer, before, value,
                 fabsf(value) < 0x1p32F && value == rintf(value) ? "%.10g" : "%.9g");
}

static void print_floats(Printer *printer, const char *before, const float *values, int64_t count) {
    if (values && !printer->exact && count > BRIEF_VALUES)
        g_string_append_printf(printer->text, "%s...", before);
    else
        for (int64_t i = 0; values && i < count; i++)
            print_float(printer, i ? "," : before, values[i]);
}

static void print_integers(Printer *printer, const char *before, const int64_t *values, int count) {
    for (int i = 0; i < count; i++)
        g_string_append_printf(printer->text, "%s%" PRId64, i ? "," : before, values[i]);
}

static void print_unless_ones(Printer *printer, const char *key, const int64_t *values, int count) {
    if (values[0] != 1 || values[count - 1] != 1)
        print_integers(printer, key, values, count);
}

static bool is_reshape(const Node *node) {
    return node->operation == OP_VIEW && node_elements(node) == node_elements(node->inputs[0]) &&
           view_is_dense(&node->shape, &node->view);
}

static void print_view(Printer *printer, const Node *node) {
    int order[GPNPU_MAX_RANK];
    if (is_reshape(node))
        return;
    if (view_is_transpose(node, order)) {
        for (int axis = 0; axis < node->shape.rank; axis++)
            g_string_append_printf(printer->text, "%s%d", axis ? "," : " order=", order[axis]);
        return;
    }
    if (node->view.offset)
        print_integers(printer, " offset=", &node->view.offset, 1);
    print_integers(printer, " strides=", node->view.strides, node->shape.rank);
}

static void print_padding(Printer *printer, const Node *node) {
    int64_t after[GPNPU_MAX_RANK];
    padding_after(node, after);
    print_integers(printer, " before=", node->padding.before, node->shape.rank);
    print_integers(printer, " after=", after, node->shape.rank);
    if (node->padding.value != 0)
        print_float(printer, " value=", node->padding.value);
}

static void print_product(Printer *printer, const Node *node) {
    const Product *product = &node->product;
    int64_t channels = product_channels(node);
    print_unless_ones(printer, " stride=", product->stride, 2);
    print_unless_ones(printer, " dilation=", product->dilation, 2);
    print_unless_ones(printer, " groups=", &product->groups, 1);
    print_floats(printer, " bias=", product->bias, channels);
    print_unless_ones(printer, " pool=", product->pool, 2);
    print_unless_ones(
        printer, product->combination == COMBINE_MAX ? " max=" : " squares=", &product->members, 1);
    print_floats(printer, " gain=", product->gain, channels / product->members);
    print_floats(printer, " offset=", product->offset, channels / product->members);
    if (isfinite(product->low))
        print_float(printer, " low=", product->low);
    if (isfinite(product->high))
        print_float(printer, " high=", product->high);
}

static void print_attributes(Printer *printer, const Node *node) {
    switch (node->operation) {
    case OP_INPUT: g_string_append(printer->text, node->integral ? " whole=yes" : ""); break;
    case OP_CONSTANT:
        print_floats(printer, " ", node->data,
                     node_is_uniform(node, NULL) ? 1 : node_elements(node));
        print_floats(printer, " rest=", node->rest, node_elements(node));
        if (node->block)
            g_string_append_printf(printer->text, " block=%d", (int)node->block);
        break;
    case OP_VIEW: print_view(printer, node); break;
    case OP_CONCAT: g_string_append_printf(printer->text, " axis=%d", node->axis); break;
    case OP_PAD: print_padding(printer, node); break;
    case OP_CONV:
    case OP_MATMUL: print_product(printer, node); break;
    case OP_RECURRENT:
        g_string_append(printer->text, node->recurrence.reverse ? " reverse=yes" : "");
        g_string_append(printer->text, node->recurrence.keeps_cell ? " keeps_cell=yes" : "");
        break;
    case OP_SUPPRESS:
        g_string_append_printf(printer->text, " most=%d", (int)node->suppression.most);
        print_float(printer, " overlap=", node->suppression.overlap);
        if (node->suppression.floor != -INFINITY)
            print_float(printer, " floor=", node->suppression.floor);
        break;
    case OP_CUSTOM: print_name(printer, " kernel=", node->custom->name); break;
    default: break;
    }
}

static void print_weights(Printer *printer, const Node *node) {
    g_string_append_printf(printer->text, " weights=%s", gpnpu_type_name(node->weights.type));
    if (!printer->exact)
        return;
    for (int64_t i = 0; i < node_elements(node->inputs[1]); i++)
        print_float(printer, i ? "," : " weight_values=", node->weights.values[i]);
    for (int64_t i = 0; i < node_weight_rows(node); i++)
        print_number(printer, i ? "," : " weight_scales=", node->weights.scales[i], "%.17g");
}

static void print_findings(Printer *printer, const Node *node) {
    if (node->parts)
        g_string_append_printf(printer->text, " part_axis=%d", node->part_axis);
    if (!printer->exact && node->part_count > BRIEF_VALUES)
        g_string_append(printer->text, " parts=...");
    else
        for (int i = 0; node->parts && i < node->part_count; i++) {
            print_integers(printer, i ? "," : " parts=", &node->parts[i].count, 1);
            print_number(printer, "*", node->parts[i].gain, "%.17g");
        }
    g_string_append(printer->text, node->mantissas ? " mantissas=yes" : "");
    if (printer->exact && node->sensitivity > 0) {
        print_number(printer, " sensitivity=", node->sensitivity, "%.17g");
        print_number(printer, ",", node->coherence, "%.17g");
    }
    if (printer->exact && node->width_reason)
        print_name(printer, " width_reason=", WIDTH_REASON_WORDS[node->width_reason]);
    if (printer->exact && node->tolerance > 0)
        print_number(printer, " tolerance=", node->tolerance, "%.17g");
    if (printer->exact && node->integral != node_is_integral(node))
        g_string_append(printer->text, node->integral ? " integral=yes" : " integral=no");
}

static void print_quantisation(Printer *printer, const Node *node) {
    const GpnpuFormat *format = &node->format;
    if (node->weights.values)
        print_weights(printer, node);
    if (node->operation == OP_VIEW && !printer->exact)
        return;
    if (node->range[0] != 0 || node->range[1] != 0)
        print_floats(printer, " range=", node->range, 2);
    if (format->scale != 0) {
        GpnpuFormat plain = gpnpu_format_plain(format->type, format->scale);
        g_string_append_printf(printer->text, " format=%s", gpnpu_type_name(format->type));
        print_number(printer, " scale=", format->scale, "%.17g");
        if (format->zero_point)
            g_string_append_printf(printer->text, " zero=%d", format->zero_point);
        if (format->low != plain.low || format->high != plain.high)
            print_integers(printer, " bounds=", (int64_t[]){format->low, format->high}, 2);
    }
    if (node->pinned && node->operation != OP_QUANTISE)
        g_string_append(printer->text, " pinned=yes");
}

/* The brief form writes a map's uniform operands as numbers. */
static bool is_inlined(const Printer *printer, const Node *user, const Node *input, float *value) {
    return !printer->exact && user->operation == OP_MAP && node_is_uniform(input, value);
}

static void print_node(Printer *printer, const Node *node) {
    g_autofree char *shape = gpnpu_shape_text(&node->shape);
    int order[GPNPU_MAX_RANK];
    print_name(printer, "", node->name);
    g_string_append_printf(printer->text, ": %s = %s", shape,
                           is_reshape(node)                 ? "reshape"
                           : view_is_transpose(node, order) ? "transpose"
                                                            : node_kind(node));
    for (int i = 0; i < node->input_count; i++) {
        float value;
        if (is_inlined(printer, node, node->inputs[i], &value))
            print_float(printer, " ", value);
        else
            print_name(printer, " ", node->inputs[i]->name);
    }
    print_attributes(printer, node);
    print_quantisation(printer, node);
    print_findings(printer, node);
    if (printer->exact && strcmp(node->source, node->name) != 0)
        print_name(printer, " source=", node->source);
    g_string_append_c(printer->text, '\n');
}

/* All but the constants that are only ever written as numbers. */
static bool *find_shown_nodes(const Printer *printer, const Graph *graph) {
    bool *shown = g_new0(bool, graph->nodes->len + 1);
    for (guint i = 0; i < graph->outputs->len; i++)
        shown[g_array_index(graph->outputs, GraphOutput, i).node->index] = true;
    for (int index = (int)graph->nodes->len - 1; index >= 0; index--) {
        const Node *node = graph_node(graph, index);
        float value;
        shown[index] |= !node_is_constant(node);
        for (int i = 0; i < node->input_count && shown[index]; i++)
            shown[node->inputs[i]->index] |= !is_inlined(printer, node, node->inputs[i], &value);
    }
    return shown;
}

char *graph_print(const Graph *graph, PrintDetail detail) {
    Printer printer = {g_string_new(NULL), detail == PRINT_EXACT};
    g_autofree bool *shown = find_shown_nodes(&printer, graph);
    for (guint i = 0; i < graph->inputs->len; i++)
        print_node(&printer, graph->inputs->pdata[i]);
    GRAPH_EACH_NODE (node, graph)
        if (shown[node->index] && node->operation != OP_INPUT)
            print_node(&printer, node);
    for (guint i = 0; i < graph->outputs->len; i++) {
        const GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, i);
        print_name(&printer, "output ", output->name);
        if (strcmp(output->name, output->node->name) != 0)
            print_name(&printer, " = ", output->node->name);
        if (output->mask != 0)
            print_float(&printer, " mask=", output->mask);
        if (output->is_length)
            g_string_append_printf(printer.text, " length_of=%d,%d", output->length_of,
                                   output->length_axis);
        if (output->feeds != NO_FEED)
            print_name(&printer, " feeds=", ((Node *)graph->inputs->pdata[output->feeds])->name);
        if (output->position != NO_FEED)
            print_name(&printer,
                       " position=", ((Node *)graph->inputs->pdata[output->position])->name);
        g_string_append_c(printer.text, '\n');
    }
    return g_string_free(printer.text, FALSE);
}
