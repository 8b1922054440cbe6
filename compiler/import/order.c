/* A depth-first search from the results finds the nodes that matter. A second one, from each of
 * those in the file's order, sorts them: ONNX asks for sorted files, but not every tool obeys. The
 * search keeps its own stack, since a model may be one chain of all its nodes. */
#include "compiler/import/order.h"

typedef struct {
    const FileNode *node;
    GPtrArray *reads;
    guint next_read;
    int searches; /* how many have reached it */
} Vertex;

typedef struct {
    GHashTable *makers; /* Vertex, by the name of each output */
    GPtrArray *stack;
    int earlier_searches; /* a vertex that one of them missed is not needed */
    NodeOrder order;
} Search;

/* A branch reads from the graphs around it without saying so in its node's inputs. */
static void collect_reads(const FileNode *node, GPtrArray *reads) {
    g_ptr_array_extend(reads, node->inputs, NULL, NULL);
    for (guint index = 0; index < node->attributes->len; index++) {
        const FileGraph *branch = ((const Attribute *)node->attributes->pdata[index])->graph;
        for (guint inner = 0; branch && inner < branch->nodes->len; inner++)
            collect_reads(branch->nodes->pdata[inner], reads);
        for (guint output = 0; branch && output < branch->outputs->len; output++) {
            const Declaration *declaration = branch->outputs->pdata[output];
            g_ptr_array_add(reads, (char *)declaration->port.name);
        }
    }
}

static void reach(Search *search, Vertex *vertex) {
    if (!vertex || vertex->searches != search->earlier_searches)
        return;
    vertex->searches++;
    vertex->next_read = 0;
    g_ptr_array_add(search->stack, vertex);
}

/* The names are needed until `count` nodes are done. */
static void want(NodeOrder *order, const GPtrArray *names, guint count) {
    for (guint index = 0; index < names->len; index++)
        g_hash_table_insert(order->wanted, names->pdata[index], GUINT_TO_POINTER(count));
}

static void search_from(Search *search, Vertex *start) {
    reach(search, start);
    while (search->stack->len > 0) {
        Vertex *vertex = search->stack->pdata[search->stack->len - 1];
        if (vertex->next_read < vertex->reads->len) {
            char *name = vertex->reads->pdata[vertex->next_read++];
            reach(search, g_hash_table_lookup(search->makers, name));
        } else {
            g_ptr_array_remove_index(search->stack, search->stack->len - 1);
            g_ptr_array_add(search->order.nodes, (FileNode *)vertex->node);
            want(&search->order, vertex->reads, search->order.nodes->len);
        }
    }
}

NodeOrder order_nodes(Arena *arena, const GPtrArray *nodes, const GPtrArray *results,
                      GHashTable *given) {
    g_autoptr(Arena) scratch = arena_new();
    Search search = {
        .makers = arena_table(scratch, g_str_hash, g_str_equal),
        .stack = arena_list(scratch),
        .order = {arena_list(arena), arena_table(arena, g_str_hash, g_str_equal), results->len},
    };
    Vertex *vertices = ARENA_NEW(scratch, Vertex, nodes->len);
    for (guint index = 0; index < nodes->len; index++) {
        const FileNode *node = nodes->pdata[index];
        vertices[index] = (Vertex){.node = node, .reads = arena_list(scratch)};
        collect_reads(node, vertices[index].reads);
        search.order.names_seen +=
            vertices[index].reads->len + node->outputs->len + node->attributes->len;
        for (guint output = 0; output < node->outputs->len; output++) {
            char *name = node->outputs->pdata[output];
            if (*name && !g_hash_table_contains(given, name))
                g_hash_table_insert(search.makers, name, &vertices[index]);
        }
    }
    for (guint index = 0; index < results->len; index++)
        search_from(&search, g_hash_table_lookup(search.makers, results->pdata[index]));
    search.earlier_searches++;
    g_ptr_array_set_size(search.order.nodes, 0);
    for (guint index = 0; index < nodes->len; index++)
        search_from(&search, &vertices[index]);
    want(&search.order, results, G_MAXUINT);
    return search.order;
}

bool order_still_needs(const NodeOrder *order, const char *name, guint next) {
    return GPOINTER_TO_UINT(g_hash_table_lookup(order->wanted, name)) > next;
}
