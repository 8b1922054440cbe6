/* A stream runs the same program step after step, so the constants that fit the top of OCM are read
 * only once, before the warm entry, and stay there. */
#include "compiler/schedule/passes.h"
#include "compiler/tile/verify.h"

static bool is_read(const Statement *statement) {
    return statement->kind == STATEMENT_COPY &&
           statement->shape->transfer.engine == ISA_ENGINE_READ;
}

/* The transients that are filled once, from one constant, by buffer. */
static GHashTable *find_candidates(const GArray *statements) {
    GHashTable *sources = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) others = g_hash_table_new(NULL, NULL);
    const Buffer *latest = NULL; /* whose chunks are being read */
    EACH_STATEMENT (statement, statements) {
        Buffer *near = is_read(statement) ? statement->references[NEAR].buffer : NULL;
        if (near && near->role == ROLE_TRANSIENT) {
            bool is_again = near != latest && g_hash_table_contains(sources, near);
            bool varies = is_again || statement->references[FAR].buffer->role != ROLE_CONSTANT;
            g_hash_table_add(varies ? others : sources, near);
        }
        latest = near;
    }
    GHashTableIter each;
    g_hash_table_iter_init(&each, others);
    for (void *buffer; g_hash_table_iter_next(&each, &buffer, NULL);)
        g_hash_table_remove(sources, buffer);
    return sources;
}

/* The most that the tensors reach over, with the other transients on top. Those of the candidates
 * that find no room will need `reserve_bytes` more. */
static int64_t needed_end(const TileProgram *program, const GArray *lifetimes,
                          GHashTable *candidates, int64_t *reserve_bytes) {
    int64_t end = ISA_OCM_BASE, most[2] = {0}, block[2] = {0};
    guint last = 0;
    for (guint index = 0; index < lifetimes->len; index++) {
        const Lifetime *own = &g_array_index(lifetimes, Lifetime, index);
        const Buffer *buffer = own->buffer;
        if (buffer->memory != MEMORY_OCM)
            continue;
        if (buffer->role != ROLE_TRANSIENT) {
            end = MAX(end, buffer->address + buffer_all_bytes(buffer));
            continue;
        }
        if (own->first > last)
            block[0] = block[1] = 0;
        last = MAX(last, own->last);
        bool is_candidate = g_hash_table_contains(candidates, buffer);
        block[is_candidate] += buffer_all_bytes(buffer);
        most[is_candidate] = MAX(most[is_candidate], block[is_candidate]);
    }
    *reserve_bytes = MIN(2 * most[1], program->machine->ocm_size);
    return end + 2 * most[0];
}

static void choose_residents(const TileProgram *program, GHashTable *candidates) {
    g_autoptr(GArray) lifetimes = lifetimes_of(program, 0);
    int64_t reserve_bytes = 0, all_bytes = 0;
    int64_t address = needed_end(program, lifetimes, candidates, &reserve_bytes);
    EACH_BUFFER (buffer, program)
        all_bytes += g_hash_table_contains(candidates, buffer) ? buffer_all_bytes(buffer) : 0;
    const int64_t end = memory_span(program->machine, MEMORY_OCM).end;
    address += address + all_bytes <= end ? end - address - all_bytes : reserve_bytes;
    for (guint index = 0; index < lifetimes->len; index++) {
        Buffer *buffer = g_array_index(lifetimes, Lifetime, index).buffer;
        if (g_hash_table_contains(candidates, buffer) &&
            address + buffer_all_bytes(buffer) <= end) {
            buffer->role = ROLE_RESIDENT;
            buffer->address = address;
            address += buffer_all_bytes(buffer);
        }
    }
}

void keep_constants_resident(TileProgram *program) {
    const GArray *statements = program->cores[0];
    g_autoptr(GHashTable) candidates = find_candidates(statements);
    choose_residents(program, candidates);
    GArray *cold = program->cores[0] = tile_program_list(program);
    g_autoptr(GArray) warm = g_array_new(FALSE, FALSE, sizeof(Statement));
    EACH_STATEMENT (statement, statements) {
        const Buffer *near = is_read(statement) ? statement->references[NEAR].buffer : NULL;
        bool stays = g_hash_table_contains(candidates, near) && near && near->role == ROLE_RESIDENT;
        statements_add(stays || (warm->len == 0 && statement->kind != STATEMENT_WARM) ? cold : warm,
                       *statement);
    }
    g_array_append_vals(cold, warm->data, warm->len);
}
