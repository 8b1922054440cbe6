/* Loads a model with the reader of its format, and answers questions about it. */
#include "compiler/import/file.h"

#include "compiler/import/onnx/onnx.h"
#include "compiler/import/tflite/tflite.h"

GBytes *file_read_bytes(const char *path, GError **error) {
    /* A model is read more than once, and a pipe in its folder must not hold us for ever. */
    if (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: not a regular file", path);
        return NULL;
    }
    return gpnpu_file_load(path, IMPORT_MAX_FILE_BYTES, error);
}

const char *file_text(Arena *arena, const uint8_t *bytes, int64_t length) {
    if (length > IMPORT_MAX_NAME_BYTES)
        arena_give_up(arena, GPNPU_ERROR_INPUT, "a name is longer than the limit of %d bytes",
                      IMPORT_MAX_NAME_BYTES);
    return arena_keep(arena, g_utf8_make_valid((const char *)bytes, length), g_free);
}

FileNode *file_node_new(Arena *arena, int *count) {
    if (++*count > IMPORT_MAX_NODES)
        arena_give_up(arena, GPNPU_ERROR_INPUT, "more than the limit of %d nodes",
                      IMPORT_MAX_NODES);
    FileNode *node = ARENA_NEW(arena, FileNode, 1);
    *node = (FileNode){"", "", "", "", arena_list(arena), arena_list(arena), arena_list(arena)};
    return node;
}

FileGraph *file_graph_new(Arena *arena) {
    FileGraph *graph = ARENA_NEW(arena, FileGraph, 1);
    *graph = (FileGraph){arena_list(arena), arena_list(arena), arena_list(arena), arena_list(arena),
                         arena_list(arena)};
    return graph;
}

static guint function_hash(const void *key) {
    const FileFunction *function = key;
    return g_str_hash(function->name) + 31 * g_str_hash(function->domain) +
           961 * g_str_hash(function->overload);
}

static gboolean function_equal(const void *left, const void *right) {
    const FileFunction *first = left;
    const FileFunction *second = right;
    return g_str_equal(first->name, second->name) && g_str_equal(first->domain, second->domain) &&
           g_str_equal(first->overload, second->overload);
}

typedef struct {
    ModelFile *model;
    GBytes *bytes;
    const char *path;
} Loading;

/* The name counts too, so that a damaged file is described as what it was meant to be. */
static void read_model(void *argument) {
    const Loading *loading = argument;
    if (tflite_is_model(loading->bytes) || g_str_has_suffix(loading->model->name, ".tflite"))
        tflite_read_model(loading->model, loading->bytes);
    else
        onnx_read_model(loading->model, loading->bytes, loading->path);
    GHashTableIter files;
    g_hash_table_iter_init(&files, loading->model->external_files);
    for (void *file; g_hash_table_iter_next(&files, NULL, &file);)
        loading->model->bytes += (int64_t)g_bytes_get_size(file);
}

ModelFile *model_file_parse(GBytes *bytes, const char *name, const char *path, GError **error) {
    Arena *arena = arena_new();
    ModelFile *model = ARENA_NEW(arena, ModelFile, 1);
    model->arena = arena;
    model->name = arena_printf(arena, "%s", name);
    model->bytes = (int64_t)g_bytes_get_size(bytes);
    model->functions = arena_table(arena, function_hash, function_equal);
    model->external_files = arena_table(arena, g_str_hash, g_str_equal);
    arena_keep(arena, g_bytes_ref(bytes), (GDestroyNotify)g_bytes_unref);
    if (arena_attempt(arena, read_model, &(Loading){model, bytes, path}, error))
        return model;
    g_prefix_error(error, "%s: ", name);
    arena_free(arena);
    return NULL;
}

ModelFile *model_file_load(const char *path, GError **error) {
    g_autoptr(GBytes) bytes = file_read_bytes(path, error);
    return bytes ? model_file_parse(bytes, path, path, error) : NULL;
}

void model_file_free(ModelFile *model) {
    if (model)
        arena_free(model->arena);
}

int model_file_input_count(const ModelFile *model) {
    return (int)model->inputs->len;
}

const DeclaredPort *model_file_input(const ModelFile *model, int index) {
    return &((const Declaration *)model->inputs->pdata[index])->port;
}

GPtrArray *file_output_names(Arena *arena, const FileGraph *graph) {
    GPtrArray *names = arena_list(arena);
    for (guint index = 0; index < graph->outputs->len; index++) {
        const Declaration *output = graph->outputs->pdata[index];
        g_ptr_array_add(names, (char *)output->port.name);
    }
    return names;
}

static void collect_names(const FileGraph *graph, GPtrArray *names) {
    for (guint index = 0; index < graph->inputs->len; index++)
        g_ptr_array_add(names,
                        g_strdup(((const Declaration *)graph->inputs->pdata[index])->port.name));
    for (guint index = 0; index < graph->initialisers->len; index++)
        g_ptr_array_add(names,
                        g_strdup(((const StoredTensor *)graph->initialisers->pdata[index])->name));
    for (guint index = 0; index < graph->nodes->len; index++) {
        const FileNode *node = graph->nodes->pdata[index];
        for (guint output = 0; output < node->outputs->len; output++)
            g_ptr_array_add(names, g_strdup(node->outputs->pdata[output]));
        for (guint place = 0; place < node->attributes->len; place++) {
            const Attribute *attribute = node->attributes->pdata[place];
            if (attribute->graph)
                collect_names(attribute->graph, names);
        }
    }
}

GPtrArray *model_file_tensor_names(const ModelFile *model) {
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    collect_names(model->graph, names);
    return names;
}

GPtrArray *model_file_external_files(const ModelFile *model) {
    g_autoptr(GList) sorted =
        g_list_sort(g_hash_table_get_keys(model->external_files), (GCompareFunc)strcmp);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    for (const GList *link = sorted; link; link = link->next)
        g_ptr_array_add(paths, g_strdup(link->data));
    return paths;
}
