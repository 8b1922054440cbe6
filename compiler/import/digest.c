/* A hash of what a model file computes. It leaves out what only describes the model: the names of
 * its nodes, its declared shapes, its metadata, and where and how its weights are stored. Every
 * list is hashed behind its length, so that no two models give the same stream of bytes. */
#include "compiler/import/file.h"

typedef void Hasher(GChecksum *sum, const void *item);
static Hasher hash_graph;

static void hash_integer(GChecksum *sum, int64_t number) {
    g_checksum_update(sum, (const guchar *)&number, sizeof number);
}

static void hash_bytes(GChecksum *sum, const void *bytes, size_t size) {
    hash_integer(sum, (int64_t)size);
    g_checksum_update(sum, bytes, (gssize)size);
}

static void hash_text(GChecksum *sum, const void *text) {
    hash_bytes(sum, text, text ? strlen(text) : 0);
}

static void hash_numbers(GChecksum *sum, GArray *numbers) {
    hash_bytes(sum, numbers ? numbers->data : NULL,
               numbers ? (size_t)numbers->len * g_array_get_element_size(numbers) : 0);
}

static void hash_each(GChecksum *sum, const GPtrArray *list, Hasher *hash) {
    hash_integer(sum, list ? list->len : 0);
    for (guint index = 0; list && index < list->len; index++)
        hash(sum, list->pdata[index]);
}

static void hash_optional(GChecksum *sum, const void *item, Hasher *hash) {
    hash_integer(sum, item != NULL);
    if (item)
        hash(sum, item);
}

static void hash_tensor(GChecksum *sum, const void *item) {
    const StoredTensor *tensor = item;
    hash_text(sum, tensor->name);
    hash_integer(sum, tensor->type);
    hash_bytes(sum, tensor->shape.extents, (size_t)tensor->shape.rank * sizeof(int64_t));
    hash_bytes(sum, tensor->bytes, stored_size(tensor));
}

static void hash_attribute(GChecksum *sum, const void *item) {
    const Attribute *attribute = item;
    hash_text(sum, attribute->name);
    hash_text(sum, attribute->reference);
    hash_text(sum, attribute->text);
    hash_integer(sum, attribute->integer);
    hash_bytes(sum, &attribute->real, sizeof attribute->real);
    hash_numbers(sum, attribute->integers);
    hash_numbers(sum, attribute->reals);
    hash_each(sum, attribute->texts, hash_text);
    hash_optional(sum, attribute->tensor, hash_tensor);
    hash_optional(sum, attribute->graph, hash_graph);
}

static void hash_node(GChecksum *sum, const void *item) {
    const FileNode *node = item;
    hash_text(sum, node->domain);
    hash_text(sum, node->type);
    hash_text(sum, node->overload);
    hash_each(sum, node->inputs, hash_text);
    hash_each(sum, node->outputs, hash_text);
    hash_each(sum, node->attributes, hash_attribute);
}

static void hash_declaration(GChecksum *sum, const void *item) {
    const Declaration *declaration = item;
    hash_text(sum, declaration->port.name);
    hash_integer(sum, declaration->type);
}

static void hash_quantisation(GChecksum *sum, const Declaration *declaration) {
    const Quantisation *quantisation = &declaration->quantisation;
    hash_declaration(sum, declaration);
    hash_tensor(sum, quantisation->scales);
    hash_optional(sum, quantisation->zero_points, hash_tensor);
    hash_integer(sum, quantisation->axis);
    hash_integer(sum, quantisation->block);
}

static void hash_graph(GChecksum *sum, const void *item) {
    const FileGraph *graph = item;
    for (guint index = 0; index < graph->inner->len; index++)
        if (((const Declaration *)graph->inner->pdata[index])->quantisation.scales)
            hash_quantisation(sum, graph->inner->pdata[index]);
    hash_each(sum, graph->nodes, hash_node);
    hash_each(sum, graph->initialisers, hash_tensor);
    hash_each(sum, graph->outputs, hash_declaration);
}

static void hash_function(GChecksum *sum, const void *item) {
    const FileFunction *function = item;
    hash_text(sum, function->domain);
    hash_text(sum, function->name);
    hash_text(sum, function->overload);
    hash_integer(sum, function->opset);
    hash_each(sum, function->inputs, hash_text);
    hash_each(sum, function->outputs, hash_text);
    hash_each(sum, function->defaults, hash_attribute);
    hash_each(sum, function->nodes, hash_node);
}

/* The functions are a set, so their digests are sorted. */
static void hash_functions(GChecksum *sum, GHashTable *functions) {
    g_autoptr(GList) digests = g_hash_table_get_keys(functions);
    for (GList *link = digests; link; link = link->next) {
        g_autoptr(GChecksum) own = g_checksum_new(G_CHECKSUM_SHA256);
        hash_function(own, link->data);
        link->data = g_strdup(g_checksum_get_string(own));
    }
    digests = g_list_sort(digests, (GCompareFunc)strcmp);
    for (GList *link = digests; link; link = link->next) {
        hash_text(sum, link->data);
        g_free(link->data);
    }
}

char *model_file_digest(const ModelFile *model) {
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    hash_integer(sum, model->opset);
    hash_each(sum, model->inputs, hash_declaration);
    hash_graph(sum, model->graph);
    hash_functions(sum, model->functions);
    return g_strdup(g_checksum_get_string(sum));
}
