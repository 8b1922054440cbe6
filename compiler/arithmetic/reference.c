/* The integer reference's walk over a graph, and the operations that only move words. A tensor is
 * freed after its last reader. */
#include "compiler/arithmetic/reference.h"

#include "compiler/arithmetic/operations.h"
#include "compiler/graph/view.h"
#include "isa/port.h"
#include "isa/support/allocate.h"

typedef struct {
    IntegerRun run;
    int *uses_left; /* by node index */
} Walk;

static void *allocate(const Node *node, size_t element_bytes, GError **error) {
    g_autofree char *what = g_strdup_printf("tensor '%s'", node->name);
    return allocate_zeros((size_t)MAX(node_elements(node), 1) * element_bytes, what, error);
}

static void copy_words(GpnpuShape shape, int32_t *target, View target_view, const int32_t *source,
                       View source_view) {
    if (gpnpu_shape_elements(&shape) == 0)
        return;
    View views[] = {target_view, source_view};
    view_coalesce(&shape, views, 2);
    if (shape.rank == 0)
        shape.extents[shape.rank++] = 1;
    int last = shape.rank - 1;
    int64_t index[GPNPU_MAX_RANK] = {0};
    do {
        int32_t *to = target + view_locate(&views[0], last, index);
        const int32_t *from = source + view_locate(&views[1], last, index);
        for (int64_t i = 0; i < shape.extents[last]; i++)
            to[i * views[0].strides[last]] = from[i * views[1].strides[last]];
    } while (index_next(&shape, last, index));
}

static void assemble(const IntegerRun *run, const Node *node, int32_t *output) {
    View place = view_dense(&node->shape);
    if (node->operation == OP_PAD) {
        int32_t border = gpnpu_format_encode(&node->format, node->padding.value);
        copy_words(node->shape, output, place, &border, (View){0});
        place.offset = view_locate(&place, node->shape.rank, node->padding.before);
    }
    for (int input = 0; input < node->input_count; input++) {
        const Node *part = node->inputs[input];
        copy_words(part->shape, output, place, words_of(run, part), view_dense(&part->shape));
        if (node->operation == OP_CONCAT)
            place.offset += part->shape.extents[node->axis] * place.strides[node->axis];
    }
}

static bool round_custom(const IntegerRun *run, const Node *node, int32_t *output, GError **error) {
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func(g_free);
    for (int input = 0; input < node->input_count; input++) {
        const Node *source = node->inputs[input];
        bool is_constant = node_is_constant(source);
        float *values = is_constant ? node_values(source) : allocate(source, sizeof(float), error);
        if (!values)
            return false;
        for (int64_t i = is_constant ? 0 : node_elements(source); i-- > 0;)
            values[i] = (float)gpnpu_format_decode(&source->format, words_of(run, source)[i]);
        g_ptr_array_add(inputs, values);
    }
    g_autofree float *values = allocate(node, sizeof(float), error);
    if (!values ||
        !node->custom->evaluate(node, (const float *const *)inputs->pdata, values, error))
        return false;
    for (int64_t i = node_elements(node); i-- > 0;)
        output[i] = gpnpu_format_encode(&node->format, values[i]);
    return true;
}

static bool compute(const Walk *walk, const Node *node, int32_t *output, GError **error) {
    const IntegerRun *run = &walk->run;
    if (node_elements(node) == 0)
        return true;
    if (node_is_alias(node)) {
        View dense = view_dense(&node->shape);
        copy_words(node->shape, output, dense, words_of(run, node->inputs[0]),
                   node->operation == OP_VIEW ? node->view : dense);
        return true;
    }
    switch (node->operation) {
    case OP_CONSTANT:
        for (int64_t i = node_elements(node); i-- > 0;)
            output[i] = gpnpu_format_encode(&node->format, node_value(node, i));
        break;
    case OP_CONCAT:
    case OP_PAD: assemble(run, node, output); break;
    case OP_CONV:
    case OP_MATMUL: integer_product(run, node, output); break;
    case OP_GATHER: integer_gather(run, node, output); break;
    case OP_RECURRENT: integer_recurrent(run, node, output); break;
    case OP_SUPPRESS: integer_suppress(run, node, output); break;
    case OP_CUSTOM: return round_custom(run, node, output, error);
    default: integer_tree(run, walk->run.arithmetic->trees->pdata[node->index], output);
    }
    return true;
}

/* Whether the reader takes the input's words, and not its real values or its quantised weights. */
static bool reads_words(const Node *reader, int input) {
    const Node *source = reader->inputs[input];
    switch (reader->operation) {
    case OP_MAP:
    case OP_REDUCE: return node_is_alias(reader) || !node_is_uniform(source, NULL);
    case OP_CONV:
    case OP_MATMUL: return input == 0 || !reader->weights.values;
    case OP_RECURRENT:
        return input == 0 ||
               ((input == 2 || (input == 3 && reader->recurrence.cell == CELL_LSTM)) &&
                !node_is_uniform(source, NULL));
    case OP_CUSTOM: return !node_is_constant(source);
    default: return true;
    }
}

/* The tensors that computing `node` reads, once for each use. */
static GPtrArray *operands_of(const Walk *walk, const Node *node) {
    GPtrArray *tree = walk->run.arithmetic->trees->pdata[node->index],
              *operands = g_ptr_array_new();
    for (guint index = 0; index < (tree ? tree->len : 1); index++) {
        const Node *reader = tree ? tree->pdata[index] : node;
        for (int input = 0; input < reader->input_count; input++)
            if (reads_words(reader, input) &&
                !(tree && g_ptr_array_find(tree, reader->inputs[input], NULL)))
                g_ptr_array_add(operands, reader->inputs[input]);
    }
    return operands;
}

/* A node that keeps no uses is inside a tree, or is not needed as words. */
static void count_uses(const Walk *walk, const Graph *graph) {
    for (guint index = 0; index < graph->outputs->len; index++)
        walk->uses_left[g_array_index(graph->outputs, GraphOutput, index).node->index]++;
    for (int index = (int)graph->nodes->len - 1; index >= 0; index--) {
        if (!walk->uses_left[index])
            continue;
        g_autoptr(GPtrArray) operands = operands_of(walk, graph_node(graph, index));
        for (guint which = 0; which < operands->len; which++)
            walk->uses_left[((const Node *)operands->pdata[which])->index]++;
    }
}

static bool run_node(const Walk *walk, const Node *node, GError **error) {
    int32_t **tensors = walk->run.tensors;
    tensors[node->index] = allocate(node, sizeof(int32_t), error);
    if (!tensors[node->index] || !compute(walk, node, tensors[node->index], error))
        return false;
    g_autoptr(GPtrArray) operands = operands_of(walk, node);
    for (guint which = 0; which < operands->len; which++) {
        int index = ((const Node *)operands->pdata[which])->index;
        if (--walk->uses_left[index] == 0)
            g_clear_pointer(&tensors[index], g_free);
    }
    return true;
}

static bool read_input(const IntegerRun *run, const Node *node, const GpnpuTensor *tensor,
                       GError **error) {
    GpnpuPort port = arithmetic_input_port(run->arithmetic, node);
    int element_bytes = gpnpu_type_bytes(node->format.type);
    g_autofree uint8_t *bytes = allocate(node, (size_t)element_bytes, error);
    int32_t *words = run->tensors[node->index] =
        bytes ? allocate(node, sizeof *words, error) : NULL;
    Clipping clipping = {0};
    if (!words || !port_encode(&port, tensor, bytes, &clipping, error))
        return false;
    for (int64_t i = node_elements(node); i-- > 0;)
        words[i] = isa_load_element(bytes + i * element_bytes, node->format.type);
    run->saturations[node->index] += clipping.saturated;
    return true;
}

static GpnpuTensor *write_output(const IntegerRun *run, const GraphOutput *output, GError **error) {
    const Node *node = output->node;
    int element_bytes = gpnpu_type_bytes(node->format.type);
    g_autofree uint8_t *bytes = allocate(node, (size_t)element_bytes, error);
    for (int64_t i = bytes ? node_elements(node) : 0; i-- > 0;)
        isa_store_element(bytes + i * element_bytes, node->format.type, words_of(run, node)[i]);
    GpnpuPort port = arithmetic_output_port(output);
    return bytes ? port_decode(&port, bytes, error) : NULL;
}

static GPtrArray *run_graph(const Walk *walk, const Graph *graph, const GpnpuTensor *const *inputs,
                            GError **error) {
    for (guint index = 0; index < graph->inputs->len; index++)
        if (!read_input(&walk->run, graph->inputs->pdata[index], inputs[index], error))
            return NULL;
    count_uses(walk, graph);
    GRAPH_EACH_NODE (node, graph)
        if (node->operation != OP_INPUT && walk->uses_left[node->index] &&
            !run_node(walk, node, error))
            return NULL;
    g_autoptr(GPtrArray) outputs =
        g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (guint index = 0; index < graph->outputs->len; index++) {
        GpnpuTensor *output =
            write_output(&walk->run, &g_array_index(graph->outputs, GraphOutput, index), error);
        if (!output)
            return NULL;
        g_ptr_array_add(outputs, output);
    }
    return g_steal_pointer(&outputs);
}

static void count_saturation(void *saturations, const Watch *watch, const double *excesses,
                             int count) {
    for (int i = 0; i < count; i++)
        ((int64_t *)saturations)[watch->node->index] += excesses[i] > 0;
}

GPtrArray *integer_run(const Graph *graph, ArithmeticOptions options,
                       const GpnpuTensor *const *inputs, int64_t *saturations, GError **error) {
    guint count = graph->nodes->len;
    g_autoptr(Arithmetic) arithmetic = arithmetic_new(graph, options);
    g_auto(Evaluator) evaluator = evaluator_new(saturations ? count_saturation : NULL, saturations);
    g_autofree int32_t **tensors = g_new0(int32_t *, count + 1);
    g_autofree int64_t *unwanted = g_new0(int64_t, count + 1);
    g_autofree int *uses_left = g_new0(int, count + 1);
    Walk walk = {{arithmetic, &evaluator, tensors, saturations ? saturations : unwanted},
                 uses_left};
    GPtrArray *outputs = run_graph(&walk, graph, inputs, error);
    for (guint index = 0; index < count; index++)
        g_free(tensors[index]);
    return outputs;
}

bool integer_run_is_exact(const Graph *graph) {
    GRAPH_EACH_NODE (node, graph)
        if (node->operation == OP_CUSTOM)
            return false;
    return true;
}
