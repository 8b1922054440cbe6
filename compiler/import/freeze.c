/* Decides which inputs to freeze, when a node needs to know a tensor that depends on them.
 *
 * Freezing a model's data would make a program that ignores it. So an input is frozen only where
 * it is itself the tensor needed, or is a handful of integers, such as a sample rate. */
#include "compiler/import/walk.h"

enum { MAX_SETTING_ELEMENTS = 16 };

/* The positions, among the graph's inputs, of those that `node` is computed from. */
static GArray *inputs_behind(Walk *walk, Node *node) {
    const Graph *graph = walk->importer.graph;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    g_ptr_array_add(pending, node);
    while (pending->len > 0) {
        Node *next = g_ptr_array_steal_index(pending, pending->len - 1);
        if (!g_hash_table_add(seen, next))
            continue;
        for (int input = 0; input < next->input_count; input++)
            g_ptr_array_add(pending, next->inputs[input]);
    }
    /* Counted, so that a model cannot make each of its nodes search all the others. */
    walk->names_seen += g_hash_table_size(seen) + graph->inputs->len;
    GArray *positions = arena_array(walk->importer.arena, sizeof(guint));
    for (guint position = 0; position < graph->inputs->len; position++)
        if (g_hash_table_contains(seen, graph->inputs->pdata[position]))
            g_array_append_val(positions, position);
    return positions;
}

bool walk_follows_refusal(Walk *walk, Node *node) {
    if (walk->names_seen > IMPORT_MAX_ENTRIES)
        return false;
    GArray *positions = inputs_behind(walk, node);
    return positions->len > 0 &&
           g_array_index(positions, guint, positions->len - 1) >= walk->bindings->len;
}

static bool may_freeze(const Walk *walk, guint position, const Node *needed) {
    const Node *input = walk->importer.graph->inputs->pdata[position];
    const InputBinding *binding =
        position < walk->bindings->len ? walk->bindings->pdata[position] : NULL;
    bool is_itself = input == node_base(needed) && node_elements(input) == node_elements(needed);
    return binding && binding->example &&
           (is_itself || (input->integral && node_elements(input) <= MAX_SETTING_ELEMENTS));
}

bool walk_freeze_inputs_of(Walk *walk, Node *node) {
    if (walk->names_seen > IMPORT_MAX_ENTRIES)
        return false;
    GArray *positions = inputs_behind(walk, node);
    for (guint index = 0; index < positions->len; index++)
        if (!may_freeze(walk, g_array_index(positions, guint, index), node))
            return false;
    for (guint index = 0; index < positions->len; index++) {
        InputBinding *binding = walk->bindings->pdata[g_array_index(positions, guint, index)];
        binding->frozen = true;
        walk->froze_input = true;
    }
    return positions->len > 0;
}
