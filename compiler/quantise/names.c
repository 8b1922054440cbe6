/* Passes rename and fuse, so a name of the model leads to a node in up to three steps: the name
 * itself, the tensor behind it where it names a view, and the model's node that made it. */
#include "compiler/quantise/names.h"

#include "compiler/quantise/nodes.h"
#include "isa/support/words.h"

#include <string.h>

struct Names {
    const Graph *graph, *model;
    GPtrArray *all;         /* in order, ended by NULL */
    GHashTable *spellings;  /* each name by itself */
    GHashTable *by_folding; /* by its lower case, or NULL where several share that */
    /* By a node of the model: the last node that stands for it, and that ends with it. */
    GHashTable *holders, *enders;
};

static void add_name(Names *names, const char *name) {
    if (!*name || g_hash_table_contains(names->spellings, name))
        return;
    char *copy = g_strdup(name);
    char *folded = g_ascii_strdown(name, -1);
    g_ptr_array_add(names->all, copy);
    g_hash_table_add(names->spellings, copy);
    bool shared = g_hash_table_contains(names->by_folding, folded);
    g_hash_table_insert(names->by_folding, folded, shared ? NULL : copy);
}

static void add_sources(Names *names, Node *node) {
    if (!node->source || node->operation == OP_CONSTANT)
        return;
    g_auto(GStrv) lines = g_strsplit(node->source, "\n", -1);
    for (char **line = lines; *line; line++) {
        add_name(names, *line);
        if (node->operation == OP_VIEW)
            continue;
        g_hash_table_insert(names->holders, g_strdup(*line), node);
        if (!line[1])
            g_hash_table_insert(names->enders, g_strdup(*line), node);
    }
}

Names *names_new(const Graph *graph, const Graph *model, const GPtrArray *more) {
    Names *names = g_new(Names, 1);
    *names = (Names){graph,
                     model,
                     g_ptr_array_new_with_free_func(g_free),
                     .spellings = g_hash_table_new(g_str_hash, g_str_equal),
                     .by_folding = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                     .holders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                     .enders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    for (guint i = 0; more && i < more->len; i++)
        add_name(names, more->pdata[i]);
    for (guint i = 0; i < graph->outputs->len; i++)
        add_name(names, g_array_index(graph->outputs, GraphOutput, i).name);
    GRAPH_EACH_NODE (node, model)
        add_name(names, node->name);
    GRAPH_EACH_NODE (node, graph) {
        add_name(names, node->name);
        add_sources(names, node);
    }
    g_ptr_array_add(names->all, NULL);
    return names;
}

void names_free(Names *names) {
    g_hash_table_unref(names->spellings);
    g_hash_table_unref(names->by_folding);
    g_hash_table_unref(names->holders);
    g_hash_table_unref(names->enders);
    g_ptr_array_unref(names->all);
    g_free(names);
}

const char *names_spell(const Names *names, const char *typed, GError **error) {
    g_autofree char *folded = g_ascii_strdown(typed, -1);
    const char *name = g_hash_table_lookup(names->spellings, typed);
    name = name ? name : g_hash_table_lookup(names->by_folding, folded);
    if (!name && error)
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "the model has no tensor '%s'; the nearest is '%s'",
                   typed, words_nearest(typed, (const char *const *)names->all->pdata));
    return name;
}

GPtrArray *names_match(const Names *names, const char *pattern) {
    g_autofree char *folded_pattern = g_ascii_strdown(pattern, -1);
    g_autoptr(GPatternSpec) spec = g_pattern_spec_new(folded_pattern);
    GPtrArray *matches = g_ptr_array_new();
    for (char **name = (char **)names->all->pdata; *name; name++) {
        g_autofree char *folded = g_ascii_strdown(*name, -1);
        if (name_stem_length(*name) == strlen(*name) && g_pattern_spec_match_string(spec, folded))
            g_ptr_array_add(matches, *name);
    }
    return matches;
}

Node *names_find(const Names *names, const char *name, bool or_fused) {
    Node *found = graph_find(names->graph, name);
    for (guint i = 0; !found && i < names->graph->outputs->len; i++) {
        const GraphOutput *output = &g_array_index(names->graph->outputs, GraphOutput, i);
        found = strcmp(output->name, name) == 0 ? output->node : NULL;
    }
    const Node *original = graph_find(names->model, name);
    /* The model's name for an image belongs to a transpose of ours, which passes often cancel. */
    if (!found && original && node_elements(node_base(original)) == node_elements(original)) {
        original = node_base(original);
        found = graph_find(names->graph, original->name);
    }
    if (found)
        return found;
    if (original && original->source) {
        const char *newline = strrchr(original->source, '\n');
        name = newline ? newline + 1 : original->source;
    }
    if (or_fused)
        return g_hash_table_lookup(names->holders, name);
    found = g_hash_table_lookup(names->enders, name);
    bool same =
        found && original && node_elements(found) == node_elements(original) && !found->mantissas;
    return same ? found : NULL;
}
