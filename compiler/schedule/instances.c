#include "compiler/schedule/instances.h"

#include "compiler/tile/hazard.h"

/* The slot that a buffer is in, and whether that has been read since it was filled. */
typedef struct {
    int slot;
    bool was_read;
} Rotation;

typedef struct {
    TileProgram *program;
    GArray *instances;
    GHashTable *rotations;
} Unroller;

static void add_instance(void *user, const Statement *instance,
                         G_GNUC_UNUSED const Statement *source) {
    Unroller *unroller = user;
    Statement own = *instance;
    own.references = tile_program_copy(unroller->program, instance->references,
                                       (size_t)instance->reference_count * sizeof(Reference));
    for (int index = 0; index < own.reference_count; index++) {
        Buffer *buffer = own.references[index].buffer;
        if (!buffer || buffer->slots == 1)
            continue;
        Rotation *rotation = g_hash_table_lookup(unroller->rotations, buffer);
        if (!rotation)
            g_hash_table_insert(unroller->rotations, buffer, rotation = g_new0(Rotation, 1));
        bool writes = statement_use(&own, index) & USE_WRITES;
        rotation->slot = (rotation->slot + (writes && rotation->was_read)) % buffer->slots;
        rotation->was_read = !writes;
        own.references[index].offset += rotation->slot * buffer_slot_bytes(buffer);
    }
    if (own.kind != STATEMENT_WAIT)
        statements_add(unroller->instances, own);
}

GArray *instances_of(TileProgram *program, const GArray *statements) {
    g_autoptr(GHashTable) rotations = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    Unroller unroller = {program, g_array_new(FALSE, FALSE, sizeof(Statement)), rotations};
    statements_run(program, statements, add_instance, &unroller);
    return unroller.instances;
}

guint first_conflict(const GArray *instances, guint index) {
    guint later = index + 1, end = MIN(instances->len, index + SEARCH_REACH);
    while (later < end &&
           !statements_conflict(statement_at(instances, later), statement_at(instances, index)))
        later++;
    return later;
}

typedef struct {
    guint rank;
    Statement statement;
} Ranked;

static int by_rank(const void *first, const void *second) {
    const Ranked *one = first, *other = second;
    return (one->rank > other->rank) - (one->rank < other->rank);
}

void instances_sink_reads(GArray *instances) {
    g_autoptr(GArray) ranked = g_array_sized_new(FALSE, FALSE, sizeof(Ranked), instances->len);
    for (guint index = 0; index < instances->len; index++) {
        Ranked own = {2 * index, *statement_at(instances, index)};
        if (engine_of(&own.statement) == ISA_ENGINE_READ)
            own.rank = 2 * first_conflict(instances, index) - 1;
        g_array_append_val(ranked, own);
    }
    g_array_sort(ranked, by_rank); /* which is stable */
    for (guint index = 0; index < instances->len; index++)
        *statement_at(instances, index) = g_array_index(ranked, Ranked, index).statement;
}
