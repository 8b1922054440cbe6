/* Loads a model, from a model file or from IR text, and runs it in floats. The graph stays as it
 * was imported: every compilation works on a copy, and validation compares with the original. */
#include "compiler/model.h"

#include "compiler/decoder.h"
#include "compiler/graph/feeds.h"
#include "compiler/graph/reference.h"
#include "compiler/graph/text.h"
#include "compiler/graph/view.h"
#include "compiler/import/import.h"
#include "compiler/import/onnx/onnx.h"
#include "compiler/kernels/custom.h"
#include "compiler/switches.h"
#include "isa/support/words.h"

#include <string.h>

static void clear_named_shape(void *named) {
    g_free(((GpnpuNamedShape *)named)->name);
}

static GArray *named_shapes_new(void) {
    GArray *shapes = g_array_new(false, false, sizeof(GpnpuNamedShape));
    g_array_set_clear_func(shapes, clear_named_shape);
    return shapes;
}

static void add_named_shape(GArray *shapes, const char *name, const GpnpuShape *shape,
                            GpnpuElement element) {
    g_array_append_vals(shapes, &(GpnpuNamedShape){g_strdup(name), *shape, element, false}, 1);
}

GpnpuElement model_element_of(ElementType type) {
    if (type == ELEMENT_INT8 || type == ELEMENT_UINT8)
        return type == ELEMENT_INT8 ? GPNPU_ELEMENT_INT8 : GPNPU_ELEMENT_UINT8;
    return element_info(type)->integral ? GPNPU_ELEMENT_INTEGER : GPNPU_ELEMENT_REAL;
}

static GpnpuElement element_of_node(const Node *node) {
    if (!node->integral)
        return GPNPU_ELEMENT_REAL;
    if (!node->pinned || node->format.high - (int64_t)node->format.low != UINT8_MAX)
        return GPNPU_ELEMENT_INTEGER;
    return node->format.low < 0 ? GPNPU_ELEMENT_INT8 : GPNPU_ELEMENT_UINT8;
}

static void hash_floats(GChecksum *sum, const float *numbers, int64_t count) {
    if (numbers)
        g_checksum_update(sum, (const guchar *)numbers, count * (gssize)sizeof(float));
}

/* The brief text has the structure, and leaves out the long lists of numbers. */
static char *graph_digest(const Graph *graph) {
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    g_autofree char *text = graph_print(graph, PRINT_BRIEF);
    g_checksum_update(sum, (const guchar *)text, -1);
    GRAPH_EACH_NODE (node, graph) {
        if (node->operation == OP_CONSTANT)
            hash_floats(sum, node->data, node_elements(node));
        if (!node_is_product(node))
            continue;
        int64_t channels = node->shape.extents[node->shape.rank - 1];
        hash_floats(sum, node->product.bias, product_channels(node));
        hash_floats(sum, node->product.gain, channels);
        hash_floats(sum, node->product.offset, channels);
    }
    return g_strdup(g_checksum_get_string(sum));
}

static void mark_states(GpnpuModel *model) {
    GRAPH_EACH_FEED (output, model->graph)
        g_array_index(model->inputs, GpnpuNamedShape, output->feeds).is_state = true;
}

/* Takes over the graph and the digest. */
static GpnpuModel *model_new(Graph *graph, const char *name, char *digest) {
    GpnpuModel *model = g_new(GpnpuModel, 1);
    *model = (GpnpuModel){g_strdup(name),
                          graph,
                          .inputs = named_shapes_new(),
                          .outputs = named_shapes_new(),
                          .files = g_ptr_array_new_null_terminated(1, g_free, true),
                          .frozen = g_ptr_array_new_with_free_func(g_free)};
    model->digest = digest;
    g_ptr_array_set_size(model->frozen, (int)graph->inputs->len);
    for (guint i = 0; i < graph->inputs->len; i++) {
        const Node *input = graph->inputs->pdata[i];
        add_named_shape(model->inputs, input->name, &input->shape, element_of_node(input));
    }
    for (int i = 0; i < graph_result_count(graph); i++) {
        const GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, i);
        add_named_shape(model->outputs, output->name, &output->node->shape,
                        element_of_node(output->node));
    }
    mark_states(model);
    return model;
}

GpnpuModel *model_from_graph(Graph *graph, const char *name) {
    return model_new(graph, name, graph_digest(graph));
}

void gpnpu_model_free(GpnpuModel *model) {
    if (!model)
        return;
    graph_free(model->graph);
    g_clear_pointer(&model->optimised, graph_free);
    g_array_unref(model->inputs);
    g_array_unref(model->outputs);
    g_ptr_array_unref(model->files);
    g_ptr_array_unref(model->frozen);
    g_clear_pointer(&model->tensor_names, g_ptr_array_unref);
    g_free(model->digest);
    g_free(model->name);
    g_free(model);
}

static bool is_text_model(const char *path) {
    g_autofree char *folded = g_ascii_strdown(path, -1);
    return g_str_has_suffix(folded, ".ir") || g_str_has_suffix(folded, ".case");
}

static GpnpuModel *load_text(const char *path, GError **error) {
    g_autoptr(GBytes) bytes = gpnpu_file_load(path, GRAPH_TEXT_MAX_BYTES, error);
    if (!bytes)
        return NULL;
    Graph *graph = graph_parse(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), path, error);
    if (!graph)
        return NULL;
    GpnpuModel *model = model_from_graph(graph, path);
    g_ptr_array_add(model->files, g_strdup(path));
    return model;
}

GArray *gpnpu_model_declared_inputs(const char *path, GError **error) {
    if (is_text_model(path)) {
        g_autoptr(GpnpuModel) model = load_text(path, error);
        return model ? g_array_ref(model->inputs) : NULL;
    }
    g_autoptr(ModelFile) file = model_file_load(path, error);
    if (!file)
        return NULL;
    GArray *inputs = named_shapes_new();
    for (guint i = 0; i < file->inputs->len; i++) {
        const Declaration *input = file->inputs->pdata[i];
        add_named_shape(inputs, input->port.name, &input->port.shape,
                        model_element_of(input->type));
    }
    return inputs;
}

static bool bind_shape(const ModelFile *file, const GpnpuNamedShape *given, InputBinding *bindings,
                       GError **error) {
    g_autoptr(GString) names = g_string_new(NULL);
    for (int i = 0; i < model_file_input_count(file); i++) {
        const char *name = model_file_input(file, i)->name;
        if (!given->name || strcmp(given->name, name) == 0) {
            bindings[i].shape = &given->shape;
            return true;
        }
        g_string_append_printf(names, "%s'%s'", i ? ", " : "", name);
    }
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "a shape is given for '%s', but the inputs are %s",
                      given->name ? given->name : "the first input",
                      names->len ? names->str : "none");
}

static void list_files(GpnpuModel *model, const ModelFile *file, const char *const *kernel_files) {
    g_ptr_array_add(model->files, g_strdup(model->name));
    g_autoptr(GPtrArray) weight_files = model_file_external_files(file);
    for (guint i = 0; i < weight_files->len; i++)
        g_ptr_array_add(model->files, g_strdup(weight_files->pdata[i]));
    for (; kernel_files && *kernel_files; kernel_files++)
        g_ptr_array_add(model->files, g_strdup(*kernel_files));
}

static GpnpuModel *load_file(const char *path, const GpnpuLoadOptions *options, GError **error) {
    g_autoptr(ModelFile) file = model_file_load(path, error);
    g_autoptr(CustomKernels) kernels =
        file ? custom_kernels_load(options->kernel_files, error) : NULL;
    if (!kernels)
        return NULL;
    int count = model_file_input_count(file);
    g_autofree InputBinding *bindings = g_new0(InputBinding, count + 1);
    for (int i = 0; i < MIN(count, options->example_count); i++)
        bindings[i].example = options->example[i];
    for (int i = 0; i < options->shape_count; i++) {
        if (!bind_shape(file, &options->shapes[i], bindings, error)) {
            g_prefix_error(error, "%s: ", path);
            return NULL;
        }
    }
    g_autoptr(GArray) types = g_array_new(false, false, sizeof(ElementType));
    ImportOptions import = {bindings,
                            count,
                            .bind_custom = custom_bind,
                            .custom_user = kernels,
                            .observer = options->observer,
                            .output_types = types};
    Graph *graph = options->context ? decoder_import(file, path, &import, options->context, error)
                                    : import_graph(file, &import, error);
    if (!graph)
        return NULL;
    GpnpuModel *model = model_new(graph, path, model_file_digest(file));
    for (guint i = 0; i < types->len; i++)
        g_array_index(model->outputs, GpnpuNamedShape, i).element =
            model_element_of(g_array_index(types, ElementType, i));
    model->tensor_names = model_file_tensor_names(file);
    list_files(model, file, options->kernel_files);
    for (int i = 0; i < count; i++)
        if (bindings[i].frozen)
            model->frozen->pdata[i] = gpnpu_frozen_text(bindings[i].example);
    return model;
}

bool gpnpu_model_add_feed(GpnpuModel *model, const char *feed, GError **error) {
    g_auto(GStrv) names = g_strsplit(feed, "=", 2);
    if (g_strv_length(names) != 2)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "'%s' is not OUTPUT=INPUT", feed);
    if (!graph_add_feed(model->graph, names[0], names[1], error))
        return false;
    GRAPH_EACH_FEED (output, model->graph)
        if (model->frozen->pdata[output->feeds])
            return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                              "input '%s' cannot be fed, since shapes or branches depend on it",
                              names[1]);
    mark_states(model);
    return true;
}

GpnpuModel *gpnpu_model_load(const char *path, const GpnpuLoadOptions *options, GError **error) {
    options = options ? options : &(GpnpuLoadOptions){0};
    if (options->context && is_text_model(path)) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: a context is for an ONNX decoder", path);
        return NULL;
    }
    g_autoptr(GpnpuModel) model =
        is_text_model(path) ? load_text(path, error) : load_file(path, options, error);
    for (const char *const *feed = options->feeds; model && feed && *feed; feed++) {
        if (!gpnpu_model_add_feed(model, *feed, error)) {
            g_prefix_error(error, "%s: ", path);
            return NULL;
        }
    }
    if (model && options->program) {
        g_auto(ParsedSwitches) switches;
        switches_parse(options->program->options, &switches);
        model->optimised = graph_copy(model->graph);
        if (!compile_optimise(model->optimised, &switches.options, error)) {
            g_prefix_error(error, "%s: ", path);
            return NULL;
        }
    }
    return g_steal_pointer(&model);
}

GpnpuTensor *gpnpu_tensor_load_pb(const char *path, char **name, GError **error) {
    return onnx_tensor_load(path, name, error);
}

const char *const *gpnpu_model_files(const GpnpuModel *model) {
    return (const char *const *)model->files->pdata;
}

const char *gpnpu_model_digest(const GpnpuModel *model) {
    return model->digest;
}

const GArray *gpnpu_model_inputs(const GpnpuModel *model) {
    return model->inputs;
}

const GArray *gpnpu_model_outputs(const GpnpuModel *model) {
    return model->outputs;
}

GPtrArray *gpnpu_model_run(const GpnpuModel *model, GpnpuTensor *const *inputs, GError **error) {
    return graph_apply_lengths(
        model->graph, reference_run(model->graph, (const GpnpuTensor *const *)inputs, NULL, error));
}

typedef struct {
    GpnpuTensorVisitor visit;
    void *user;
    GSList **views; /* by a node's index: the views of it */
} Trace;

/* The reference never computes a view, but a model's name often belongs to one. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's type lets it change the values */
static void show_with_views(void *user, const Node *node, float *values) {
    const Trace *trace = user;
    trace->visit(trace->user, node->name, &(GpnpuTensor){node->shape, .data = values});
    for (const GSList *link = trace->views[node->index]; link; link = link->next) {
        const Node *view = link->data;
        View dense = view_dense(&view->shape);
        g_autofree float *shown = g_new(float, node_elements(view));
        view_copy(&view->shape, shown, &dense, values, &view->view);
        show_with_views(user, view, shown);
    }
}

GPtrArray *gpnpu_model_trace(const GpnpuModel *model, GpnpuTensor *const *inputs,
                             GpnpuTensorVisitor visit, void *user, GError **error) {
    const Graph *graph = model->optimised ? model->optimised : model->graph;
    g_autofree GSList **views = g_new0(GSList *, graph->nodes->len);
    GRAPH_EACH_NODE (node, graph)
        if (node->operation == OP_VIEW)
            views[node->inputs[0]->index] = g_slist_prepend(views[node->inputs[0]->index], node);
    ReferenceHooks hooks = {.visit = show_with_views, .user = &(Trace){visit, user, views}};
    GPtrArray *outputs = reference_run(graph, (const GpnpuTensor *const *)inputs, &hooks, error);
    for (guint i = 0; i < graph->nodes->len; i++)
        g_slist_free(views[i]);
    if (!outputs || !model->optimised)
        return graph_apply_lengths(graph, outputs);
    /* The outputs are the standard, so no pass may have a hand in them. */
    g_ptr_array_unref(outputs);
    return gpnpu_model_run(model, inputs, error);
}
