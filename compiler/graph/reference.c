/* The float reference's walk over a graph; evaluate.c has the arithmetic.
 *
 * A tensor is a layout over a counted block of floats. A view is only another layout over its
 * input's block, and a block is freed with its last reader.
 */
#include "compiler/graph/reference.h"

#include "compiler/graph/evaluate.h"
#include "compiler/graph/view.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    gatomicrefcount references;
    float *rest; /* owned, or NULL */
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

/* Room for the tensor of `node`, or NULL with an error that names it. */
static void *allocate(const Node *node, size_t count, size_t element_bytes, GError **error) {
    void *memory = g_try_malloc_n(count, element_bytes);
    if (!memory) {
        g_autofree char *shape = gpnpu_shape_text(&node->shape);
        gpnpu_fail(error, GPNPU_ERROR_INPUT,
                   "the host has too little memory for tensor '%s', of %s", node->name, shape);
    }
    return memory;
}

GpnpuTensor *reference_tensor_new(const Node *node, GError **error) {
    size_t count = (size_t)MAX(node_elements(node), 1);
    GpnpuTensor tensor = {node->shape, .data = allocate(node, count, sizeof(float), error)};
    if (!tensor.data)
        return NULL;
    memset(tensor.data, 0, count * sizeof(float));
    return g_memdup2(&tensor, sizeof tensor);
}

static bool tensor_new(const Node *node, Tensor *tensor, GError **error) {
    Storage *storage =
        allocate(node, 1, sizeof(Storage) + (size_t)node_elements(node) * sizeof(float), error);
    if (!storage)
        return false;
    g_atomic_ref_count_init(&storage->references);
    storage->rest = NULL;
    *tensor = (Tensor){.values = {storage->values, .layout = view_dense(&node->shape)},
                       .storage = storage};
    return true;
}

static float *tensor_add_rest(const Node *node, Tensor *tensor, GError **error) {
    tensor->storage->rest = allocate(node, (size_t)node_elements(node) + 1, sizeof(float), error);
    tensor->values.rest = tensor->storage->rest;
    return tensor->storage->rest;
}

static Tensor tensor_share(const Tensor *tensor) {
    if (tensor->storage)
        g_atomic_ref_count_inc(&tensor->storage->references);
    return *tensor;
}

static void tensor_release(Tensor *tensor) {
    if (tensor->storage && g_atomic_ref_count_dec(&tensor->storage->references)) {
        g_free(tensor->storage->rest);
        g_free(tensor->storage);
    }
    tensor->storage = NULL;
}

static void write_dense(const Tensor *tensor, const float *plane, const GpnpuShape *shape,
                        float *output) {
    View dense = view_dense(shape);
    view_copy(shape, output, &dense, plane, &tensor->values.layout);
}

/* Puts the tensor of `node` in row-major order, by a copy if need be. */
static bool make_dense(const Node *node, Tensor *tensor, GError **error) {
    if (view_is_dense(&node->shape, &tensor->values.layout))
        return true;
    Tensor dense;
    if (!tensor_new(node, &dense, error))
        return false;
    write_dense(tensor, tensor->values.data, &node->shape, dense.storage->values);
    bool copied = !tensor->values.rest || tensor_add_rest(node, &dense, error);
    if (dense.storage->rest)
        write_dense(tensor, tensor->values.rest, &node->shape, dense.storage->rest);
    tensor_release(tensor);
    *tensor = dense;
    return copied;
}

/* Turns the tensor of a view's input into that of the view. */
static bool apply_view(const Node *node, Tensor *tensor, GError **error) {
    const Node *input = node->inputs[0];
    View *layout = &tensor->values.layout;
    if (view_compose(&node->shape, &node->view, &input->shape, layout, layout))
        return true;
    if (!make_dense(input, tensor, error))
        return false;
    *layout = node->view;
    return true;
}

static bool constant_tensor(const Node *node, Tensor *tensor, GError **error) {
    if (node->operation == OP_VIEW)
        return constant_tensor(node->inputs[0], tensor, error) && apply_view(node, tensor, error);
    *tensor = (Tensor){.values = {node->data, view_dense(&node->shape), node->rest}};
    return true;
}

static bool compute(const Node *node, Tensor *inputs, float *output, float **rest, GError **error) {
    g_autofree Strided *values = g_new0(Strided, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        if (evaluate_needs_dense(node, i) && !make_dense(node->inputs[i], &inputs[i], error))
            return false;
        values[i] = inputs[i].values;
    }
    if (!evaluate_node(node, values, output, error))
        return false;
    if (!evaluate_may_have_rounded(node, values, output))
        return true;
    *rest = allocate(node, (size_t)node_elements(node), sizeof(float), error);
    if (*rest)
        evaluate_whole(node, values, output, *rest);
    return *rest != NULL;
}

static void release_inputs(const Node *node, Tensor *inputs) {
    for (int i = 0; i < node->input_count; i++)
        tensor_release(&inputs[i]);
}

float *reference_fold(const Node *node, float **rest) {
    g_autofree Tensor *inputs = g_new0(Tensor, node->input_count);
    float *output = g_new(float, node_elements(node));
    GError *error = NULL;
    for (int i = 0; i < node->input_count && !error; i++)
        constant_tensor(node->inputs[i], &inputs[i], &error);
    /* Both readers of models limit their constants, so this is as fatal as a failed g_new. */
    if (error || !compute(node, inputs, output, rest, &error))
        g_error("%s", error->message);
    release_inputs(node, inputs);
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

/* A map overwrites an input that nothing else will read, unless it may be computed again. */
static bool make_room(const Node *node, const Tensor *inputs, Tensor *result, GError **error) {
    for (int i = 0; i < node->input_count && node->operation == OP_MAP && !node->integral; i++) {
        const Tensor *input = &inputs[i];
        if (input->storage && g_atomic_ref_count_compare(&input->storage->references, 1) &&
            input->values.layout.offset == 0 &&
            view_is_dense(&node->shape, &input->values.layout)) {
            *result = tensor_share(input);
            result->values.rest = NULL;
            return true;
        }
    }
    return tensor_new(node, result, error);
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
    if (!tensor_new(node, result, error))
        return false;
    memcpy(result->storage->values, given->data, (size_t)elements * sizeof(float));
    for (int64_t i = 0; given->integers && node->integral && i < elements; i++) {
        float rest = (float)(gpnpu_tensor_get(given, i) - given->data[i]);
        if (rest == 0)
            continue;
        float *rests = result->storage->rest;
        if (!rests) {
            rests = tensor_add_rest(node, result, error);
            if (!rests)
                return false;
            memset(rests, 0, (size_t)elements * sizeof(float));
        }
        rests[i] = rest;
    }
    return true;
}

static bool run_node(Reference *reference, const Node *node, Tensor *result, GError **error) {
    if (node->operation == OP_INPUT)
        return read_input(reference, node, result, error);
    if (node->operation == OP_CONSTANT)
        return constant_tensor(node, result, error);
    if (node->operation == OP_VIEW) {
        *result = use(reference, node->inputs[0]);
        return apply_view(node, result, error);
    }
    g_autofree Tensor *inputs = g_new0(Tensor, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = use(reference, node->inputs[i]);
    bool done = make_room(node, inputs, result, error) &&
                compute(node, inputs, result->storage->values, &result->storage->rest, error);
    if (done && node->integral)
        result->values.rest = result->storage->rest;
    release_inputs(node, inputs);
    return done;
}

bool reference_advance(Reference *reference, const Node *stop, const ReferenceHooks *hooks,
                       GError **error) {
    int end = stop ? stop->index : (int)reference->graph->nodes->len;
    while (reference->next_node < end) {
        const Node *node = graph_node(reference->graph, reference->next_node++);
        Tensor *tensor = &reference->tensors[node->index], result = {0};
        bool done = run_node(reference, node, &result, error);
        result.uses_left = tensor->uses_left;
        *tensor = result;
        if (!done)
            return false;
        if (hooks && node->operation != OP_VIEW && tensor->storage)
            hooks->visit(hooks->user, node, tensor->storage->values);
        if (tensor->uses_left == 0)
            tensor_release(tensor);
    }
    return true;
}

/* Leaves the output without them where one is beyond int32. */
static void add_integers(GpnpuTensor *output, const Tensor *tensor) {
    int64_t count = gpnpu_shape_elements(&output->shape);
    g_autofree float *rest = g_new0(float, count + 1);
    if (tensor->values.rest)
        write_dense(tensor, tensor->values.rest, &output->shape, rest);
    g_autofree int32_t *integers = g_new(int32_t, count + 1);
    for (int64_t i = 0; i < count; i++) {
        double value = (double)output->data[i] + rest[i];
        if (!(value >= INT32_MIN && value <= INT32_MAX && value == rint(value)))
            return;
        integers[i] = (int32_t)value;
    }
    output->integers = g_steal_pointer(&integers);
}

GPtrArray *reference_run(const Graph *graph, const GpnpuTensor *const *inputs,
                         const ReferenceHooks *hooks, GError **error) {
    g_autoptr(Reference) reference = reference_start(graph, inputs);
    if (!reference_advance(reference, NULL, hooks, error))
        return NULL;
    g_autoptr(GPtrArray) outputs =
        g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (guint i = 0; i < graph->outputs->len; i++) {
        const Node *node = g_array_index(graph->outputs, GraphOutput, i).node;
        GpnpuTensor *output = reference_tensor_new(node, error);
        if (!output)
            return NULL;
        const Tensor *tensor = &reference->tensors[node->index];
        write_dense(tensor, tensor->values.data, &node->shape, output->data);
        if (node->integral)
            add_integers(output, tensor);
        g_ptr_array_add(outputs, output);
    }
    return g_steal_pointer(&outputs);
}
