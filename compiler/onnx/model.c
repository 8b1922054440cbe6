/* What callers may ask of a model that read_model.c has loaded. */
#include "compiler/onnx/model.h"

void onnx_model_free(OnnxModel *model) {
    if (model)
        arena_free(model->arena);
}

int onnx_input_count(const OnnxModel *model) {
    return (int)model->inputs->len;
}

const OnnxPort *onnx_input(const OnnxModel *model, int index) {
    return &((const OnnxDeclaration *)model->inputs->pdata[index])->port;
}

GPtrArray *onnx_output_names(Arena *arena, const OnnxGraph *graph) {
    GPtrArray *names = arena_list(arena);
    for (guint index = 0; index < graph->outputs->len; index++) {
        const OnnxDeclaration *output = graph->outputs->pdata[index];
        g_ptr_array_add(names, (char *)output->port.name);
    }
    return names;
}

static void collect_names(const OnnxGraph *graph, GPtrArray *names) {
    for (guint index = 0; index < graph->inputs->len; index++)
        g_ptr_array_add(
            names, g_strdup(((const OnnxDeclaration *)graph->inputs->pdata[index])->port.name));
    for (guint index = 0; index < graph->initialisers->len; index++)
        g_ptr_array_add(names,
                        g_strdup(((const OnnxTensor *)graph->initialisers->pdata[index])->name));
    for (guint index = 0; index < graph->nodes->len; index++) {
        const OnnxNode *node = graph->nodes->pdata[index];
        for (guint output = 0; output < node->outputs->len; output++)
            g_ptr_array_add(names, g_strdup(node->outputs->pdata[output]));
        for (guint place = 0; place < node->attributes->len; place++) {
            const OnnxAttribute *attribute = node->attributes->pdata[place];
            if (attribute->graph)
                collect_names(attribute->graph, names);
        }
    }
}

GPtrArray *onnx_tensor_names(const OnnxModel *model) {
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    collect_names(model->graph, names);
    return names;
}

GPtrArray *onnx_external_files(const OnnxModel *model) {
    g_autoptr(GList) sorted =
        g_list_sort(g_hash_table_get_keys(model->external_files), (GCompareFunc)strcmp);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    for (const GList *link = sorted; link; link = link->next)
        g_ptr_array_add(paths, g_strdup(link->data));
    return paths;
}
