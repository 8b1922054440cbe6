/* Who reads and writes each buffer, while a program is still a list of kernel calls. */
#include "compiler/schedule/passes.h"

typedef struct {
    GHashTable *uses;
    guint now;
} Counter;

static void count_use(void *user, Buffer *buffer, Use use) {
    Counter *counter = user;
    Uses *uses = g_hash_table_lookup(counter->uses, buffer);
    if (!uses)
        g_hash_table_insert(counter->uses, buffer, uses = g_new0(Uses, 1));
    if (use & USE_WRITES && uses->writers++ == 0)
        uses->first_writer = counter->now;
    if (use & USE_READS && (uses->readers == 0 || uses->last_reader != counter->now)) {
        uses->readers++;
        uses->last_reader = counter->now;
    }
}

GHashTable *uses_count(const TileProgram *program) {
    Counter counter = {g_hash_table_new_full(NULL, NULL, NULL, g_free), 0};
    for (; counter.now < program->cores[0]->len; counter.now++)
        statement_each_buffer(statement_at(program->cores[0], counter.now), count_use, &counter);
    return counter.uses;
}

bool uses_are_private(GHashTable *uses, const Buffer *buffer) {
    const Uses *own = g_hash_table_lookup(uses, buffer);
    return buffer->role == ROLE_TENSOR && own && own->readers == 1 && own->writers == 1;
}

bool uses_let_move(GHashTable *uses, const KernelCall *call) {
    for (int input = 0; input < call->input_count; input++) {
        const Buffer *buffer = call->inputs[input].buffer;
        const Uses *own = g_hash_table_lookup(uses, buffer);
        if (buffer->role != ROLE_TENSOR && own->writers > 0)
            return false;
    }
    return true;
}
