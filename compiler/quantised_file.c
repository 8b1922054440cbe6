/* A quantised graph on disk: a line that names the format, a line of JSON with all that a program
 * takes over from the model and its options, and the exact IR text. The JSON is the metadata of a
 * program that has only ports, so whatever program files come to record is kept here too, and
 * beside it the kinds of the model's operators. */
#include "compiler/graph/text.h"
#include "compiler/quantised.h"
#include "isa/metadata.h"

#include <stdio.h>

#define HEADING "gpnpu quantised graph "
#define VERSION "1"

/* The device never sees the floats that weights were rounded from, and they are most of the text.
 */
static void forget_float_weights(Graph *graph) {
    g_autofree int *rounded_uses = g_new0(int, graph->nodes->len);
    GRAPH_EACH_NODE (node, graph)
        if (node->weights.values)
            rounded_uses[node->inputs[1]->index]++;
    GRAPH_EACH_NODE (node, graph)
        if (node->operation == OP_CONSTANT && node->user_count == rounded_uses[node->index])
            node_set_data(node, g_new0(float, node_elements(node) + 1));
}

static json_t *operator_kinds_json(const Graph *graph) {
    json_t *kinds = json_object();
    g_autoptr(GList) nodes =
        g_list_sort(g_hash_table_get_keys(graph->operator_kinds), (GCompareFunc)strcmp);
    for (const GList *node = nodes; node; node = node->next)
        json_object_set_new(kinds, node->data,
                            json_string(g_hash_table_lookup(graph->operator_kinds, node->data)));
    return kinds;
}

static char *labels_text(const GpnpuProgram *program, const Graph *graph) {
    g_autoptr(json_t) metadata = metadata_to_json(program);
    g_autoptr(json_t) labels = json_object();
    for (const char *const *kind = (const char *const[]){"program", "input", "output", NULL}; *kind;
         kind++)
        json_object_set(labels, *kind, json_object_get(metadata, *kind));
    json_object_set_new(labels, "operators", operator_kinds_json(graph));
    return metadata_text(labels);
}

bool gpnpu_quantised_save(const GpnpuQuantised *quantised, const GpnpuProgram *program,
                          const char *path, GError **error) {
    GRAPH_EACH_NODE (node, quantised->graph)
        if (node->operation == OP_CUSTOM)
            return gpnpu_fail(
                error, GPNPU_ERROR_UNSUPPORTED,
                "%s: a quantised graph cannot hold the custom kernel %s; save the ranges instead",
                path, node->custom->name);
    g_autoptr(Graph) graph = graph_copy(quantised->graph);
    forget_float_weights(graph);
    g_autofree char *labels = labels_text(program, graph);
    g_autofree char *nodes = graph_print(graph, PRINT_EXACT);
    g_autofree char *text = g_strconcat(HEADING VERSION "\n", labels, "\n", nodes, NULL);
    return gpnpu_file_save(path, text, strlen(text), error);
}

bool gpnpu_is_quantised_file(const char *path) {
    char start[sizeof HEADING] = "";
    FILE *file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "rb") : NULL;
    bool starts = file && fgets(start, sizeof start, file) && strcmp(start, HEADING) == 0;
    if (file)
        fclose(file);
    return starts;
}

static void take_operator_kinds(json_t *metadata, Graph *graph) {
    const char *node;
    json_t *kind;
    json_object_foreach(json_object_get(metadata, "operators"), node, kind) g_hash_table_insert(
        graph->operator_kinds, g_strdup(node), g_strdup(json_string_value(kind)));
    json_object_del(metadata, "operators");
}

static GpnpuProgram *parse_labels(const char *line, Graph *graph, GError **error) {
    json_error_t problem;
    g_autoptr(json_t) metadata = json_loads(line, 0, &problem);
    g_autoptr(GpnpuProgram) labels = gpnpu_program_new(NULL);
    if (!metadata)
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s", problem.text);
    take_operator_kinds(metadata, graph);
    return metadata && metadata_from_json(labels, metadata, error) ? g_steal_pointer(&labels)
                                                                   : NULL;
}

static bool check_whole(const Graph *graph, const GpnpuProgram *labels, GError **error) {
    if (labels->inputs->len != graph->inputs->len ||
        (int)labels->outputs->len != graph_result_count(graph))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "its inputs and outputs are not all there");
    GRAPH_EACH_NODE (node, graph) {
        bool multiplies = node_is_product(node) || node->operation == OP_RECURRENT;
        if (node->format.scale == 0 ||
            (multiplies && node->inputs[1]->operation == OP_CONSTANT && !node->weights.values))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s is not quantised", node->name);
    }
    return true;
}

GpnpuQuantised *gpnpu_quantised_load(const char *path, GError **error) {
    g_autofree char *text =
        gpnpu_text_load(path, (size_t)GRAPH_TEXT_MAX_BYTES * GRAPH_TEXT_SAVED_FACTOR, error);
    if (!text)
        return NULL;
    char *rest = text, *heading = strsep(&rest, "\n"), *metadata = strsep(&rest, "\n");
    if (strcmp(heading, HEADING VERSION) != 0 || !rest) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: not a quantised graph of version " VERSION, path);
        return NULL;
    }
    g_autoptr(Graph) graph = graph_parse_saved(rest, 3, path, error);
    if (!graph)
        return NULL;
    g_autoptr(GpnpuProgram) labels = parse_labels(metadata, graph, error);
    if (!labels) {
        g_prefix_error(error, "%s:2: ", path);
        return NULL;
    }
    if (!check_whole(graph, labels, error)) {
        g_prefix_error(error, "%s: ", path);
        return NULL;
    }
    return quantised_from_saved(g_steal_pointer(&graph), g_steal_pointer(&labels), path);
}
