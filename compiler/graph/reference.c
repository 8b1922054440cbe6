/* The float reference's walk over a graph; evaluate.c has the arithmetic.
 *
 * A tensor is a layout over a counted block of floats. A view is only another layout over its
 * input's block, and a block is freed with its last reader.
 */
#include "compiler/graph/reference.h"

#include "compiler/graph/evaluate.h"
#include "compiler/graph/view.h"

#include <inttypes.h>

typedef struct {
    gatomicrefcount references;
    _Alignas(16) float values[];
} Storage;

typedef struct {
    Strided values;
    Storage *storage; /* NULL for a constant's own data */
    int uses_left;
} Tensor;

struct Reference {
    const Graph *graph;
    const GpnpuTensor *const *inputs;
    Tensor *tensors; /* by node index */
    int next_node;
};

static Tensor tensor_new(const GpnpuShape *shape) {
    Storage *storage =
        g_malloc(sizeof(Storage) + (size_t)gpnpu_shape_elements(shape) * sizeof(float));
    g_atomic_ref_count_init(&storage->references);
    return (Tensor){.values = {storage->values, view_dense(shape)}, .storage = storage};
}

static Tensor tensor_share(const Tensor *tensor) {
    if (tensor->storage)
        g_atomic_ref_count_inc(&tensor->storage->references);
    return *tensor;
}

static void tensor_release(Tensor *tensor) {
    if (tensor->storage && g_atomic_ref_count_dec(&tensor->storage->references))
        g_free(tensor->storage);
    tensor->storage = NULL;
}

static void write_dense(const Tensor *tensor, const GpnpuShape *shape, float *output) {
    View dense = view_dense(shape);
    view_copy(shape, output, &dense, tensor->values.data, &tensor->values.layout);
}

static Tensor tensor_dense(const Tensor *tensor, const GpnpuShape *shape) {
    if (view_is_dense(shape, &tensor->values.layout))
        return tensor_share(tensor);
    Tensor dense = tensor_new(shape);
    write_dense(tensor, shape, dense.storage->values);
    return dense;
}

static Tensor tensor_view(const Node *node, const Tensor *input) {
    const GpnpuShape *source = &node->inputs[0]->shape;
    View layout;
    if (view_compose(&node->shape, &node->view, source, &input->values.layout, &layout)) {
        Tensor view = tensor_share(input);
        view.values.layout = layout;
        return view;
    }
    Tensor view = tensor_dense(input, source);
    view.values.layout = node->view;
    return view;
}

static Tensor constant_tensor(const Node *node) {
    if (node->operation == OP_CONSTANT)
        return (Tensor){.values = {node->data, view_dense(&node->shape)}};
    Tensor input = constant_tensor(node->inputs[0]), view = tensor_view(node, &input);
    tensor_release(&input);
    return view;
}

/* `inputs` are released. `weights` stands in for the second of them, unless it is NULL. */
static bool compute(const Node *node, Tensor *inputs, const float *weights, float *output,
                    GError **error) {
    g_autofree Strided *values = g_new0(Strided, node->input_count + 2);
    for (int i = 0; i < node->input_count; i++) {
        if (evaluate_needs_dense(node, i)) {
            Tensor dense = tensor_dense(&inputs[i], &node->inputs[i]->shape);
            tensor_release(&inputs[i]);
            inputs[i] = dense;
        }
        values[i] = inputs[i].values;
    }
    if (weights)
        values[1] = (Strided){weights, view_dense(&node->inputs[1]->shape)};
    bool done = evaluate_node(node, values, output, error);
    for (int i = 0; i < node->input_count; i++)
        tensor_release(&inputs[i]);
    return done;
}

float *reference_fold(const Node *node) {
    if (node->operation == OP_VIEW)
        return node_values(node);
    g_autofree Tensor *inputs = g_new0(Tensor, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = constant_tensor(node->inputs[i]);
    float *output = g_new(float, node_elements(node));
    compute(node, inputs, NULL, output, NULL);
    return output;
}

Reference *reference_start(const Graph *graph, const GpnpuTensor *const *inputs) {
    Reference *reference = g_new0(Reference, 1);
    reference->graph = graph;
    reference->inputs = inputs;
    reference->tensors = g_new0(Tensor, graph->nodes->len + 1);
    GRAPH_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++)
            reference->tensors[node->inputs[i]->index].uses_left++;
    for (guint i = 0; i < graph->outputs->len; i++)
        reference->tensors[g_array_index(graph->outputs, GraphOutput, i).node->index].uses_left++;
    return reference;
}

void reference_free(Reference *reference) {
    if (!reference)
        return;
    for (int i = 0; i < reference->next_node; i++)
        tensor_release(&reference->tensors[i]);
    g_free(reference->tensors);
    g_free(reference);
}

/* Counts one use of a node's tensor, and returns a reference to it. */
static Tensor use(Reference *reference, const Node *node) {
    Tensor *tensor = &reference->tensors[node->index], used = tensor_share(tensor);
    if (--tensor->uses_left == 0)
        tensor_release(tensor);
    return used;
}

/* A map overwrites an input that nothing else will read. */
static Tensor make_room(const Node *node, const Tensor *inputs) {
    for (int i = 0; i < node->input_count && node->operation == OP_MAP; i++) {
        const Tensor *input = &inputs[i];
        if (input->storage && g_atomic_ref_count_compare(&input->storage->references, 1) &&
            input->values.layout.offset == 0 && view_is_dense(&node->shape, &input->values.layout))
            return tensor_share(input);
    }
    return tensor_new(&node->shape);
}

static bool read_input(const Reference *reference, const Node *node, Tensor *result,
                       GError **error) {
    guint position = 0;
    g_ptr_array_find(reference->graph->inputs, node, &position);
    const GpnpuTensor *given = reference->inputs[position];
    int64_t elements = gpnpu_shape_elements(&given->shape);
    if (elements != node_elements(node))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "input %s needs %" PRId64 " values, and was given %" PRId64, node->name,
                          node_elements(node), elements);
    *result = tensor_new(&node->shape);
    memcpy(result->storage->values, given->data, (size_t)elements * sizeof(float));
    return true;
}

static bool run_node(Reference *reference, const Node *node, const ReferenceHooks *hooks,
                     Tensor *result, GError **error) {
    if (node->operation == OP_INPUT)
        return read_input(reference, node, result, error);
    if (node->operation == OP_CONSTANT) {
        *result = constant_tensor(node);
        return true;
    }
    if (node->operation == OP_VIEW) {
        Tensor input = use(reference, node->inputs[0]);
        *result = tensor_view(node, &input);
        tensor_release(&input);
        return true;
    }
    g_autofree Tensor *inputs = g_new0(Tensor, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = use(reference, node->inputs[i]);
    bool has_weights = (node_is_product(node) || node->operation == OP_RECURRENT) &&
                       node_is_constant(node->inputs[1]);
    const float *weights =
        has_weights && hooks && hooks->weights ? hooks->weights(hooks->user, node) : NULL;
    *result = make_room(node, inputs);
    return compute(node, inputs, weights, result->storage->values, error);
}

bool reference_advance(Reference *reference, const Node *stop, const ReferenceHooks *hooks,
                       GError **error) {
    int end = stop ? stop->index : (int)reference->graph->nodes->len;
    while (reference->next_node < end) {
        const Node *node = graph_node(reference->graph, reference->next_node++);
        Tensor *tensor = &reference->tensors[node->index], result = {0};
        bool done = run_node(reference, node, hooks, &result, error);
        result.uses_left = tensor->uses_left;
        *tensor = result;
        if (!done)
            return false;
        if (hooks && hooks->visit && node->operation != OP_VIEW && tensor->storage)
            hooks->visit(hooks->user, node, tensor->storage->values);
        if (tensor->uses_left == 0)
            tensor_release(tensor);
    }
    return true;
}

GPtrArray *reference_finish(Reference *reference, const ReferenceHooks *hooks, GError **error) {
    if (!reference_advance(reference, NULL, hooks, error))
        return NULL;
    GPtrArray *outputs = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (guint i = 0; i < reference->graph->outputs->len; i++) {
        const Node *node = g_array_index(reference->graph->outputs, GraphOutput, i).node;
        GpnpuTensor *output = gpnpu_tensor_new(&node->shape);
        write_dense(&reference->tensors[node->index], &node->shape, output->data);
        g_ptr_array_add(outputs, output);
    }
    return outputs;
}

GPtrArray *reference_run(const Graph *graph, const GpnpuTensor *const *inputs,
                         const ReferenceHooks *hooks, GError **error) {
    g_autoptr(Reference) reference = reference_start(graph, inputs);
    return reference_finish(reference, hooks, error);
}
