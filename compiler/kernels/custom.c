/* Loads users' kernels, and binds them to the nodes of a model. */
#include "compiler/kernels/custom_code.h"

#include "compiler/graph/build.h"

#include <gmodule.h>
#include <math.h>

struct CustomKernels {
    GHashTable *by_name; /* GpnpuKernel, by "domain.Type" */
};

static char *full_name(const char *domain, const char *type) {
    return g_strconcat(domain, ".", type, NULL);
}

static bool is_type(GpnpuType type) {
    return (unsigned)type <= GPNPU_I32;
}

bool custom_kernels_add(CustomKernels *kernels, const GpnpuKernel *kernel, GError **error) {
    if (!kernel->domain || !kernel->name)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "a kernel lacks its domain or its name");
    g_autofree char *name = full_name(kernel->domain, kernel->name);
    if (!kernel->shape || !kernel->reference || !kernel->device)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "kernel %s lacks one of the callbacks shape, reference and device", name);
    if (kernel->input_count < 1 || kernel->input_count > GPNPU_KERNEL_MAX_INPUTS)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "kernel %s has %d inputs, not 1 to %d", name,
                          kernel->input_count, GPNPU_KERNEL_MAX_INPUTS);
    for (int input = 0; input < kernel->input_count; input++)
        if (!is_type(kernel->input_types[input]) || !is_type(kernel->output_type))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "kernel %s has an unknown type", name);
    const GpnpuKernel *known = g_hash_table_lookup(kernels->by_name, name);
    if (known && known != kernel)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "kernel %s is defined twice", name);
    g_hash_table_insert(kernels->by_name, g_steal_pointer(&name), (void *)kernel);
    return true;
}

/* An absolute path keeps the loader from searching for a file of that name. */
static bool load_file(CustomKernels *kernels, const char *path, GError **error) {
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    if (!g_file_test(absolute, G_FILE_TEST_IS_REGULAR))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "there is no such file");
    GModule *module = g_module_open(absolute, G_MODULE_BIND_LOCAL);
    if (!module)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "cannot be loaded: %s", g_module_error());
    g_module_make_resident(module);
    void *symbol = NULL;
    if (!g_module_symbol(module, "gpnpu_kernel_list", &symbol))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "lists no kernels with GPNPU_KERNELS");
    const GpnpuKernelList *list = symbol;
    if (list->interface != GPNPU_KERNEL_INTERFACE)
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                          "was built for kernel interface %d, and this is %d: build it again",
                          list->interface, GPNPU_KERNEL_INTERFACE);
    for (const GpnpuKernel *const *kernel = list->kernels; *kernel; kernel++)
        if (!custom_kernels_add(kernels, *kernel, error))
            return false;
    return true;
}

CustomKernels *custom_kernels_load(const char *const *paths, GError **error) {
    g_autoptr(CustomKernels) kernels = g_new(CustomKernels, 1);
    kernels->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (; paths && *paths; paths++) {
        if (!load_file(kernels, *paths, error)) {
            g_prefix_error(error, "%s: ", *paths);
            return NULL;
        }
    }
    return g_steal_pointer(&kernels);
}

void custom_kernels_free(CustomKernels *kernels) {
    if (!kernels)
        return;
    g_hash_table_unref(kernels->by_name);
    g_free(kernels);
}

GpnpuCall custom_call_of(const Node *node) {
    return (GpnpuCall){(const CustomBinding *)node->custom, node->inputs, node->shape};
}

static bool evaluate(const Node *node, const float *const *inputs, float *output, GError **error) {
    (void)error;
    GpnpuCall call = custom_call_of(node);
    call.binding->kernel->reference(&call, inputs, output);
    return true;
}

static void clear_attribute(void *pointer) {
    CustomAttribute *attribute = pointer;
    g_free((char *)attribute->name);
    g_free((char *)attribute->text);
    g_free(attribute->tensor.data);
}

static void clear_binding(void *pointer) {
    CustomBinding *binding = pointer;
    g_free((char *)binding->call.name);
    g_array_unref(binding->attributes);
}

static CustomBinding *binding_new(const GpnpuKernel *kernel, const CustomNode *node) {
    CustomBinding *binding = g_atomic_rc_box_new0(CustomBinding);
    binding->call = (CustomCall){full_name(kernel->domain, kernel->name), evaluate, clear_binding};
    binding->kernel = kernel;
    binding->attributes = g_array_new(FALSE, FALSE, sizeof(CustomAttribute));
    g_array_set_clear_func(binding->attributes, clear_attribute);
    for (int index = 0; index < node->attribute_count; index++) {
        CustomAttribute copy = node->attributes[index];
        copy.name = g_strdup(copy.name);
        copy.text = g_strdup(copy.text);
        copy.tensor.data = g_memdup2(
            copy.tensor.data, (size_t)gpnpu_shape_elements(&copy.tensor.shape) * sizeof(float));
        g_array_append_val(binding->attributes, copy);
    }
    return binding;
}

static bool find_output_shape(GpnpuCall *call, GError **error) {
    g_autoptr(GError) refusal = NULL;
    GpnpuShape shape = {0};
    if (!call->binding->kernel->shape(call, &shape, &refusal))
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED, "kernel %s: %s", call->binding->call.name,
                          refusal ? refusal->message : "it refuses these inputs");
    double elements = shape.rank >= 0 && shape.rank <= GPNPU_MAX_RANK;
    for (int axis = 0; elements > 0 && axis < shape.rank; axis++)
        elements *= (double)MAX(shape.extents[axis], 0);
    if (elements < 1 || elements > GRAPH_MAX_ELEMENTS)
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                          "kernel %s: its output must have up to %d axes and 1 to %d elements",
                          call->binding->call.name, GPNPU_MAX_RANK, GRAPH_MAX_ELEMENTS);
    call->output = shape;
    return true;
}

bool custom_bind(void *kernels, Graph *graph, const CustomNode *node, Node **outputs,
                 GError **error) {
    g_autofree char *name = full_name(node->domain, node->type);
    const GpnpuKernel *kernel = g_hash_table_lookup(((CustomKernels *)kernels)->by_name, name);
    if (!kernel)
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                          "no kernel is loaded for %s: name its file with --kernels", name);
    if (node->input_count != kernel->input_count || node->output_count != 1)
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                          "kernel %s has %d inputs and 1 output, but the node has %d and %d", name,
                          kernel->input_count, node->input_count, node->output_count);
    if (!node->inputs)
        return true;
    Node *inputs[GPNPU_KERNEL_MAX_INPUTS];
    for (int input = 0; input < node->input_count; input++) {
        if (!node->inputs[input] || !node_elements(node->inputs[input]))
            return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                              "input %d of kernel %s is missing or empty", input, name);
        inputs[input] = graph_dense(graph, node->inputs[input]);
    }
    CustomBinding *binding = binding_new(kernel, node);
    GpnpuCall call = {binding, inputs, {0}};
    if (!find_output_shape(&call, error)) {
        g_atomic_rc_box_release_full(binding, clear_binding);
        return false;
    }
    outputs[0] = graph_custom(graph, &binding->call, &call.output, node->input_count, inputs);
    return true;
}

GpnpuType custom_input_type(const Node *node, int input) {
    return custom_call_of(node).binding->kernel->input_types[input];
}

GpnpuFormat gpnpu_format_holding(GpnpuType type, double magnitude, int32_t steps) {
    GpnpuFormat format = gpnpu_format_plain(type, 1);
    format.high = steps > 0 ? MIN(steps, format.high) : format.high;
    format.low = MAX(format.low, -format.high);
    format.scale = (magnitude > 0 ? magnitude : 1) / format.high;
    return format;
}

GpnpuFormat custom_output_format(const Node *node) {
    GpnpuCall call = custom_call_of(node);
    const GpnpuKernel *kernel = call.binding->kernel;
    if (kernel->format)
        return kernel->format(&call, node->range[0], node->range[1]);
    return gpnpu_format_holding(kernel->output_type, 2 * fmaxf(-node->range[0], node->range[1]), 0);
}

static const Node *input_of(const GpnpuCall *call, int input) {
    static const Node none;
    return input >= 0 && input < call->binding->kernel->input_count ? call->inputs[input] : &none;
}

const GpnpuShape *gpnpu_call_input_shape(const GpnpuCall *call, int input) {
    return &input_of(call, input)->shape;
}

const GpnpuShape *gpnpu_call_output_shape(const GpnpuCall *call) {
    return &call->output;
}

const float *gpnpu_call_constant(const GpnpuCall *call, int input) {
    const Node *node = input_of(call, input);
    return node->operation == OP_CONSTANT ? node->data : NULL;
}

static const CustomAttribute *attribute_of(const GpnpuCall *call, const char *name) {
    static const CustomAttribute none;
    const GArray *attributes = call->binding->attributes;
    for (guint index = 0; index < attributes->len; index++)
        if (g_str_equal(g_array_index(attributes, CustomAttribute, index).name, name))
            return &g_array_index(attributes, CustomAttribute, index);
    return &none;
}

const GpnpuTensor *gpnpu_call_tensor(const GpnpuCall *call, const char *name) {
    const GpnpuTensor *tensor = &attribute_of(call, name)->tensor;
    return tensor->data ? tensor : NULL;
}

double gpnpu_call_number(const GpnpuCall *call, const char *name, double fallback) {
    const GpnpuTensor *tensor = gpnpu_call_tensor(call, name);
    return tensor ? tensor->data[0] : fallback;
}

const char *gpnpu_call_text(const GpnpuCall *call, const char *name) {
    return attribute_of(call, name)->text;
}
