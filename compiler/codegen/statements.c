/* Loops become loops, and each way in which references move through them gets a scalar register for
 * the distance moved. A body that is called from one place is written there, and any other once, as
 * a routine. */
#include "compiler/codegen/statements.h"

#include "compiler/codegen/halo.h"

#include <string.h>

enum {
    SHORT_BODY_BYTES = 24,            /* no more than the jumps to it would take to run and fetch */
    ROUTINE_REACH_BYTES = 512 * 1024, /* half of what a jump reaches; then it is written anew */
    SHIFT_HEIGHT = 2,
};

typedef struct {
    int callers;
    int number; /* of its routine, counted from 1; or 0 */
    int64_t defined_at;
} Routine;

/* How some references move: by the loops around them, the outermost first. */
typedef struct {
    const Loop *loops[TILE_MAX_DEPTH];
    int64_t step_bytes[TILE_MAX_DEPTH]; /* for each iteration */
    int64_t base;                       /* x register */
} Motion;

typedef struct {
    Builder *builder;
    TileProgram *tiles;
    bool own_buffers;
    int region, warm_mark;
    GHashTable *routines; /* Routine, by body */
    int64_t most_bytes;   /* that the code so far can take */

    /* Of the present nest of loops. */
    int depth;
    const Loop *loops[TILE_MAX_DEPTH];
    int motion_count;
    Motion motions[ISA_REGISTERS];
    Cursor cursors[ISA_REGISTERS];
    uint32_t taken_x;
} Writer;

static void count_callers(Writer *writer, const GArray *statements) {
    EACH_STATEMENT (statement, statements) {
        if (statement->kind == STATEMENT_LOOP)
            count_callers(writer, statement->loop->statements);
        if (statement->kind != STATEMENT_CALL)
            continue;
        Routine *routine = g_hash_table_lookup(writer->routines, statement->body);
        if (!routine)
            g_hash_table_insert(writer->routines, (Body *)statement->body,
                                routine = g_new0(Routine, 1));
        routine->callers++;
    }
}

static bool is_routine(const Writer *writer, const Body *body) {
    const Routine *routine = g_hash_table_lookup(writer->routines, body);
    return routine->callers > 1 && body->code_bytes > SHORT_BODY_BYTES && !body->starts_copies;
}

static void define_routines(Writer *writer, const Statement *statement) {
    if (statement->kind == STATEMENT_LOOP)
        EACH_STATEMENT (inner, statement->loop->statements)
            define_routines(writer, inner);
    if (statement->kind != STATEMENT_CALL || !is_routine(writer, statement->body))
        return;
    Routine *routine = g_hash_table_lookup(writer->routines, statement->body);
    if (routine->number && writer->most_bytes - routine->defined_at < ROUTINE_REACH_BYTES)
        return;
    routine->number = builder_routine(writer->builder) + 1;
    routine->defined_at = writer->most_bytes;
    builder_inline(writer->builder, statement->body, writer->region);
    builder_end(writer->builder);
    writer->most_bytes += statement->body->code_bytes;
}

static int base_of(const Writer *writer, const Buffer *buffer) {
    bool is_own = buffer->memory == MEMORY_EXTERNAL && buffer->role != ROLE_CONSTANT &&
                  buffer->role != ROLE_SPAN;
    return writer->own_buffers && is_own ? BUILDER_CORE_OFFSET : 0;
}

/* False where it stands still. */
static bool motion_of(const Writer *writer, const Reference *reference, Motion *motion) {
    bool moves = false;
    *motion = (Motion){.base = base_of(writer, reference->buffer)};
    for (int level = 0; reference->steps && level < writer->depth; level++) {
        motion->step_bytes[level] =
            reference->steps->bytes[writer->depth - 1 - level] * writer->loops[level]->step;
        motion->loops[level] = motion->step_bytes[level] ? writer->loops[level] : NULL;
        moves |= motion->step_bytes[level] != 0;
    }
    return moves;
}

static int find_motion(const Writer *writer, const Motion *motion) {
    int index = 0;
    while (index < writer->motion_count &&
           memcmp(&writer->motions[index], motion, sizeof *motion) != 0)
        index++;
    return index;
}

/* Lists the motions of a nest and the registers that its bodies change. Returns how deep loops nest
 * in it, which is too deep where one cannot be a loop of the machine's. */
static int survey(Writer *writer, const Statement *statement) {
    int height = 0;
    for (int index = 0; index < statement->reference_count; index++) {
        Motion motion;
        if (statement->references[index].buffer &&
            motion_of(writer, &statement->references[index], &motion) &&
            find_motion(writer, &motion) == writer->motion_count &&
            writer->motion_count < ISA_REGISTERS)
            writer->motions[writer->motion_count++] = motion;
    }
    switch (statement->kind) {
    case STATEMENT_CALL:
        writer->taken_x |= statement->body->scalars;
        return statement->body->height;
    case STATEMENT_COPY:
        return MAX(statement->shape->burst.transfer.rank - ISA_DMA_OUTER_DIMENSIONS, 0);
    case STATEMENT_SHIFT: return SHIFT_HEIGHT;
    case STATEMENT_LOOP:
        writer->loops[writer->depth++] = statement->loop;
        EACH_STATEMENT (inner, statement->loop->statements) {
            int own = survey(writer, inner);
            height = MAX(height, own);
        }
        writer->depth--;
        return statement->loop->extent % statement->loop->step ? BODY_MAX_HEIGHT + 1 : height + 1;
    default: return 0;
    }
}

/* False where the nest needs more registers or loops than there are. */
static bool begin_nest(Writer *writer, const Statement *nest) {
    writer->taken_x = BUILDER_RESERVED;
    if (survey(writer, nest) > BODY_MAX_HEIGHT ||
        writer->motion_count > __builtin_popcount(~writer->taken_x))
        return false;
    for (int index = 0; index < writer->motion_count; index++) {
        int number = g_bit_nth_lsf(~writer->taken_x, -1);
        writer->taken_x |= 1U << number;
        writer->cursors[index] = (Cursor){number, 0};
        builder_add(writer->builder, number, (int)writer->motions[index].base, 0);
    }
    return true;
}

static Address address_of(const Writer *writer, const Reference *reference) {
    if (!reference->buffer)
        return (Address){0};
    Address address = {base_of(writer, reference->buffer),
                       reference->buffer->address + reference->offset};
    Motion motion;
    if (!motion_of(writer, reference, &motion))
        return address;
    const Cursor *cursor = &writer->cursors[find_motion(writer, &motion)];
    return (Address){cursor->pointer, address.offset + cursor->lag_bytes};
}

static void emit_statement(Writer *writer, const Statement *statement);

/* A cursor ends each iteration with the lag that it began with, so only one addition moves it. */
static void emit_loop(Writer *writer, const Loop *loop) {
    int level = writer->depth++;
    int64_t lags[ISA_REGISTERS] = {0};
    writer->loops[level] = loop;
    for (int index = 0; index < writer->motion_count; index++)
        lags[index] = writer->cursors[index].lag_bytes;
    builder_loop(writer->builder, loop_iterations(loop));
    EACH_STATEMENT (statement, loop->statements)
        emit_statement(writer, statement);
    for (int index = 0; index < writer->motion_count; index++) {
        const Motion *motion = &writer->motions[index];
        Cursor *cursor = &writer->cursors[index];
        int64_t step_bytes = motion->loops[level] == loop ? motion->step_bytes[level] : 0;
        cursor->lag_bytes += step_bytes - lags[index];
        cursor_catch_up(writer->builder, cursor);
        cursor->lag_bytes = lags[index] - loop_iterations(loop) * step_bytes;
    }
    builder_end(writer->builder);
    writer->depth--;
}

static void emit_call(Writer *writer, const Statement *call) {
    for (int index = 0; index < call->reference_count; index++) {
        Address address = address_of(writer, &call->references[index]);
        builder_add(writer->builder, call->body->parameters[index].number, address.base,
                    address.offset);
    }
    const Routine *routine = g_hash_table_lookup(writer->routines, call->body);
    if (routine->number) {
        builder_call(writer->builder, routine->number - 1);
        return;
    }
    builder_inline(writer->builder, call->body, writer->region);
    writer->most_bytes += call->body->code_bytes;
}

static void emit_statement(Writer *writer, const Statement *statement) {
    enum { MOST_STATEMENT_BYTES = 128 };
    Builder *builder = writer->builder;
    const Reference *references = statement->references;
    writer->most_bytes += MOST_STATEMENT_BYTES;
    switch (statement->kind) {
    case STATEMENT_LOOP: emit_loop(writer, statement->loop); break;
    case STATEMENT_COPY:
        builder_transfer(builder, &statement->shape->burst, address_of(writer, &references[NEAR]),
                         address_of(writer, &references[FAR]));
        break;
    case STATEMENT_WAIT:
        builder_wait(builder, statement->wait.engine, statement->wait.unfinished);
        break;
    case STATEMENT_CALL: emit_call(writer, statement); break;
    case STATEMENT_SHIFT:
        halo_emit(builder, statement->shift, address_of(writer, references));
        break;
    case STATEMENT_REGION: builder_enter_region(builder, writer->region = statement->region); break;
    case STATEMENT_BARRIER: builder_emit(builder, (IsaInstruction){.opcode = ISA_BARRIER}); break;
    case STATEMENT_WARM: writer->warm_mark = builder_label(builder); break;
    case STATEMENT_KERNEL: g_assert_not_reached();
    }
}

static void emit_instance(void *writer, const Statement *instance,
                          G_GNUC_UNUSED const Statement *source) {
    define_routines(writer, instance);
    emit_statement(writer, instance);
}

/* A nest that the machine's loops cannot run is written out. */
static void emit_outermost(Writer *writer, Statement *statement) {
    define_routines(writer, statement);
    writer->motion_count = 0;
    if (statement->kind != STATEMENT_LOOP || begin_nest(writer, statement)) {
        emit_statement(writer, statement);
        return;
    }
    g_autoptr(GArray) alone = g_array_new(FALSE, FALSE, sizeof(Statement));
    statements_add(alone, *statement);
    statements_run(writer->tiles, alone, emit_instance, writer);
}

int statements_emit(Builder *builder, TileProgram *tiles, int core, bool own_buffers) {
    g_autoptr(GHashTable) routines = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autofree Writer *writer = g_new(Writer, 1);
    *writer = (Writer){builder, tiles, own_buffers, .routines = routines};
    count_callers(writer, tiles->cores[core]);
    EACH_STATEMENT (statement, tiles->cores[core])
        emit_outermost(writer, statement);
    return writer->warm_mark;
}
