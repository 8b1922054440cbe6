/* Composes one graph from several models.
 *
 * Each stage is imported on its own, at the shapes of its operands, and its nodes are then copied
 * behind theirs. No seam is left, so the passes fuse across stages as they do within one. A
 * constant operand is frozen into the import, where it may serve as weights or as an operator's
 * parameter. */
#include <gpnpu/compose.h>

#include "compiler/graph/build.h"
#include "compiler/import/import.h"
#include "compiler/kernels/custom.h"
#include "compiler/model.h"

typedef struct {
    GpnpuNamedShape description;
    Node *node;
    Node *length; /* along `length_axis`, where that depends on the data; else NULL */
    int length_axis;
} Composed;

struct GpnpuComposer {
    Graph *graph;
    GArray *values; /* Composed */
};

static void clear_value(void *value) {
    g_free(((Composed *)value)->description.name);
}

GpnpuComposer *gpnpu_composer_new(void) {
    GpnpuComposer *composer = g_new(GpnpuComposer, 1);
    *composer = (GpnpuComposer){graph_new(), g_array_new(FALSE, FALSE, sizeof(Composed))};
    g_array_set_clear_func(composer->values, clear_value);
    return composer;
}

void gpnpu_composer_free(GpnpuComposer *composer) {
    if (!composer)
        return;
    graph_free(composer->graph);
    g_array_unref(composer->values);
    g_free(composer);
}

static int add_value(GpnpuComposer *composer, const char *name, Node *node, GpnpuElement element) {
    g_array_append_vals(
        composer->values,
        &(Composed){{g_strdup(name), node->shape, .element = element}, .node = node}, 1);
    return (int)composer->values->len - 1;
}

static Composed *value_at(const GpnpuComposer *composer, int value) {
    return &g_array_index(composer->values, Composed, value);
}

const GpnpuNamedShape *gpnpu_composer_value(const GpnpuComposer *composer, int value) {
    if (value < 0 || (guint)value >= composer->values->len)
        return NULL;
    return &value_at(composer, value)->description;
}

static Node *find_node(const GpnpuComposer *composer, int value, GError **error) {
    if (gpnpu_composer_value(composer, value))
        return value_at(composer, value)->node;
    gpnpu_fail(error, GPNPU_ERROR_INPUT, "there is no value %d", value);
    return NULL;
}

static bool check_shape(const char *name, const GpnpuShape *shape, GError **error) {
    double elements = shape->rank >= 0 && shape->rank <= GPNPU_MAX_RANK;
    for (int axis = 0; elements > 0 && axis < shape->rank; axis++)
        elements *= (double)MAX(shape->extents[axis], 0);
    return (elements >= 1 && elements <= GRAPH_MAX_ELEMENTS) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s must have up to %d axes and 1 to %d elements",
                      name, GPNPU_MAX_RANK, GRAPH_MAX_ELEMENTS);
}

int gpnpu_composer_input(GpnpuComposer *composer, const char *name, const GpnpuShape *shape,
                         GError **error) {
    if (!check_shape(name, shape, error))
        return -1;
    return add_value(composer, name, graph_input(composer->graph, name, shape), GPNPU_ELEMENT_REAL);
}

int gpnpu_composer_constant(GpnpuComposer *composer, const GpnpuTensor *tensor, GError **error) {
    if (!check_shape("a constant", &tensor->shape, error))
        return -1;
    return add_value(composer, "constant",
                     tensor->integers
                         ? graph_integers(composer->graph, &tensor->shape, tensor->integers)
                         : graph_constant(composer->graph, &tensor->shape, tensor->data),
                     tensor->integers ? GPNPU_ELEMENT_INTEGER : GPNPU_ELEMENT_REAL);
}

static ModelFile *load_stage(const GpnpuStage *stage, GError **error) {
    if (!stage->bytes)
        return model_file_load(stage->path, error);
    g_autoptr(GBytes) bytes = g_bytes_new(stage->bytes, stage->length);
    return model_file_parse(bytes, stage->path, NULL, error);
}

static Graph *import_stage(const GpnpuStage *stage, Node *const *operands, int count,
                           GArray *output_types, const GpnpuObserver *observer, GError **error) {
    g_autoptr(ModelFile) file = load_stage(stage, error);
    g_autoptr(CustomKernels) kernels =
        file ? custom_kernels_load(stage->kernel_files, error) : NULL;
    if (!kernels)
        return NULL;
    int wanted =
        stage->from ? (int)g_strv_length((char **)stage->from) : model_file_input_count(file);
    if (count != wanted) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: it takes %d inputs, but was given %d",
                   stage->path, wanted, count);
        return NULL;
    }
    g_autofree InputBinding *bindings = g_new0(InputBinding, count + 1);
    g_autoptr(GPtrArray) constants =
        g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (int index = 0; index < count; index++) {
        bindings[index].shape = &operands[index]->shape;
        if (!node_is_constant(operands[index]))
            continue;
        GpnpuTensor *constant = g_new(GpnpuTensor, 1);
        *constant = (GpnpuTensor){operands[index]->shape, .data = node_values(operands[index])};
        if (node_base(operands[index])->rest)
            constant->integers = node_integers(operands[index]);
        g_ptr_array_add(constants, constant);
        bindings[index].example = constant;
        bindings[index].frozen = bindings[index].is_constant = true;
    }
    ImportOptions options = {bindings,    count,   stage->from, stage->to,
                             custom_bind, kernels, observer,    .output_types = output_types};
    return import_graph(file, &options, error);
}

/* An input of the composer is of integers if the first stage that reads it says so. */
static Node *take_as(Node *operand, const Node *input) {
    if (operand->operation == OP_INPUT && operand->user_count++ == 0) {
        operand->integral = input->integral;
        operand->format = input->format;
        operand->pinned = input->pinned;
    }
    return operand;
}

static void copy_stage(GpnpuComposer *composer, const Graph *part, Node *const *operands,
                       const GArray *output_types) {
    g_autofree Node **copies = g_new0(Node *, part->nodes->len);
    graph_add_operator_kinds(composer->graph, part);
    for (guint index = 0; index < part->inputs->len; index++) {
        const Node *input = part->inputs->pdata[index];
        g_assert(operands[index]); /* the stage was imported with one for each input */
        copies[input->index] = take_as(operands[index], input);
    }
    GRAPH_EACH_NODE (node, part) {
        if (node->operation == OP_INPUT)
            continue;
        g_autofree Node **inputs = g_new(Node *, node->input_count + 1);
        for (int index = 0; index < node->input_count; index++)
            inputs[index] = copies[node->inputs[index]->index];
        Node *copy = copies[node->index] = graph_clone(composer->graph, node, inputs);
        graph_rename(composer->graph, copy, node->name);
        copy->integral = node_is_integral(copy);
    }
    int first = (int)composer->values->len;
    for (guint index = 0; index < part->outputs->len; index++) {
        const GraphOutput *output = &g_array_index(part->outputs, GraphOutput, index);
        if (output->is_length) {
            value_at(composer, first + output->length_of)->length = copies[output->node->index];
            value_at(composer, first + output->length_of)->length_axis = output->length_axis;
        } else {
            add_value(composer, output->name, copies[output->node->index],
                      model_element_of(g_array_index(output_types, ElementType, index)));
        }
    }
}

static Node *find_operand(const GpnpuComposer *composer, int value, GError **error) {
    Node *node = find_node(composer, value, error);
    if (!node || !value_at(composer, value)->length)
        return node;
    gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
               "the length of '%s' depends on the data, so no further stage can read it",
               value_at(composer, value)->description.name);
    return NULL;
}

int gpnpu_composer_apply(GpnpuComposer *composer, const GpnpuStage *stage, const int *operands,
                         int operand_count, const GpnpuObserver *observer, GError **error) {
    g_autofree Node **nodes = g_new0(Node *, operand_count + 1);
    for (int index = 0; index < operand_count; index++)
        if (!(nodes[index] = find_operand(composer, operands[index], error)))
            return -1;
    g_autoptr(GArray) types = g_array_new(FALSE, FALSE, sizeof(ElementType));
    g_autoptr(Graph) part = import_stage(stage, nodes, operand_count, types, observer, error);
    if (!part)
        return -1;
    int first = (int)composer->values->len;
    copy_stage(composer, part, nodes, types);
    return first;
}

GpnpuModel *gpnpu_composer_model(const GpnpuComposer *composer, const char *name,
                                 const char *const *names, const int *values, GError **error) {
    g_autoptr(Graph) graph = graph_copy(composer->graph);
    for (int index = 0; names[index]; index++) {
        const Node *node = find_node(composer, values[index], error);
        if (!node)
            return NULL;
        graph_add_output(graph, names[index], graph_node(graph, node->index));
    }
    for (int index = 0; names[index]; index++) {
        const Composed *value = value_at(composer, values[index]);
        if (value->length)
            graph_add_length(graph, index, value->length_axis,
                             graph_node(graph, value->length->index));
    }
    graph_tidy(graph);
    if (!graph_verify(graph, error)) {
        g_prefix_error(error, "%s: ", name);
        return NULL;
    }
    GpnpuModel *model = model_from_graph(g_steal_pointer(&graph), name);
    for (int index = 0; names[index]; index++)
        if (find_node(composer, values[index], NULL)->operation != OP_INPUT)
            g_array_index(model->outputs, GpnpuNamedShape, index).element =
                gpnpu_composer_value(composer, values[index])->element;
    return model;
}
