/* Counts the memory that an import holds, and gives back what it no longer needs.
 *
 * Weights pass through several constants on their way into a layer. Were those kept until the
 * graph is tidied, a model would take many times its size. */
#include "compiler/import/value.h"

enum { LARGE_BYTES = 1 << 20, COLLECTED_BYTES = 32 << 20 };

/* The builders cannot fail, so the host is asked beforehand for what they will take. */
static void check_host_memory(Importer *importer, int64_t bytes) {
    if (bytes < LARGE_BYTES)
        return;
    void *trial = g_try_malloc((size_t)bytes);
    if (!trial)
        IMPORT_INVALID(importer, "the host has too little memory for the model's constants");
    g_free(trial);
}

static int64_t constant_bytes(const Node *node) {
    return node->operation == OP_CONSTANT && node->data
               ? node_elements(node) * (int64_t)sizeof(float)
               : 0;
}

void importer_check_memory(Importer *importer, int64_t more_bytes) {
    for (Node *node; (node = graph_node(importer->graph, importer->counted_nodes));) {
        importer->made_bytes +=
            constant_bytes(node) + (int64_t)(strlen(node->name) + strlen(node->source));
        importer->counted_nodes++;
    }
    if (importer->counted_nodes > IMPORT_MAX_PRIMITIVES)
        IMPORT_INVALID(importer, "the model passes the limit of %d primitives",
                       IMPORT_MAX_PRIMITIVES);
    if (importer->made_bytes + more_bytes >
        IMPORT_MAX_CONSTANT_BYTES + IMPORT_MAX_GROWTH * importer->file_bytes)
        IMPORT_INVALID(importer,
                       "what is computed from its constants passes the limit of %d MB, and %d "
                       "times its size",
                       IMPORT_MAX_CONSTANT_BYTES >> 20, IMPORT_MAX_GROWTH);
    check_host_memory(importer, more_bytes);
}

void importer_reserve(Importer *importer, const GpnpuShape *shape, bool constant) {
    if (!shape_within_limit(shape))
        IMPORT_INVALID(importer,
                       "a tensor of %s has a negative extent, or passes the limit of %d "
                       "elements",
                       importer_shape_text(importer, shape), IMPORT_MAX_ELEMENTS);
    importer_check_memory(importer,
                          constant ? gpnpu_shape_elements(shape) * (int64_t)sizeof(float) : 0);
}

void *importer_keep(Importer *importer, void *list) {
    g_ptr_array_add(importer->lists, list);
    return list;
}

void *importer_scratch(Importer *importer, int64_t count, size_t element_bytes) {
    importer_reserve(importer, SHAPE(count), false);
    int64_t bytes = count * (int64_t)element_bytes;
    importer_check_memory(importer, bytes);
    importer->made_bytes += bytes;
    return importer_keep(importer, g_malloc0((size_t)MAX(bytes, 1)));
}

bool importer_wants_collecting(const Importer *importer) {
    return importer->made_bytes - importer->collected_at_bytes >= COLLECTED_BYTES;
}

static void mark(bool *needed, const Value *value) {
    if (!value)
        return;
    for (int plane = 0; plane < PLANE_COUNT; plane++)
        if (value->planes[plane])
            needed[value->planes[plane]->index] = true;
    mark(needed, value->outline);
    mark(needed, value->length ? value->length->count : NULL);
}

void importer_collect(Importer *importer, const GPtrArray *values) {
    importer_check_memory(importer, 0);
    importer->collected_at_bytes = importer->made_bytes;
    g_ptr_array_set_size(importer->lists, 0);
    const Graph *graph = importer->graph;
    g_autofree bool *needed = g_new0(bool, graph->nodes->len + 1);
    for (guint index = 0; index < values->len; index++)
        mark(needed, values->pdata[index]);
    for (int index = (int)graph->nodes->len; index-- > 0;) {
        Node *node = graph_node(graph, index);
        for (int input = 0; needed[index] && input < node->input_count; input++)
            needed[node->inputs[input]->index] = true;
        if (!needed[index] && node->operation == OP_CONSTANT)
            node_set_data(node, NULL);
    }
}
