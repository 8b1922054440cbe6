/* The verifier goes through the program as it would run, so it sees every iteration. */
#include "compiler/tile/verify.h"

#include "compiler/tile/cost.h"
#include "compiler/tile/hazard.h"
#include "isa/table.h"

#include <inttypes.h>

typedef struct {
    GArray *lifetimes;
    GHashTable *places; /* in that, plus one, by buffer */
    guint now;
} Census;

static void note_live(void *user, Buffer *buffer, G_GNUC_UNUSED Use use) {
    Census *census = user;
    guint place = GPOINTER_TO_UINT(g_hash_table_lookup(census->places, buffer));
    if (!place) {
        g_array_append_vals(census->lifetimes, &(Lifetime){buffer, census->now, 0}, 1);
        place = census->lifetimes->len;
        g_hash_table_insert(census->places, buffer, GUINT_TO_POINTER(place));
    }
    g_array_index(census->lifetimes, Lifetime, place - 1).last = census->now;
}

static void note_resident(Census *census, const TileProgram *program) {
    EACH_BUFFER (buffer, program)
        if (buffer->role == ROLE_RESIDENT)
            note_live(census, buffer, USE_BOTH);
}

GArray *lifetimes_of(const TileProgram *program, int core) {
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    Census census = {g_array_new(FALSE, FALSE, sizeof(Lifetime)), places, 0};
    note_resident(&census, program);
    for (; census.now < program->cores[core]->len; census.now++)
        statement_each_buffer(statement_at(program->cores[core], census.now), note_live, &census);
    note_resident(&census, program);
    return census.lifetimes;
}

static bool check_capacity(const TileProgram *program, GError **error) {
    EACH_BUFFER (buffer, program) {
        Span memory = memory_span(program->machine, buffer->memory);
        int64_t excess = buffer->address + buffer_all_bytes(buffer) - memory.end;
        if (buffer->address != NO_ADDRESS && (buffer->address < memory.start || excess > 0))
            return gpnpu_fail(error, GPNPU_ERROR_CAPACITY,
                              "buffer '%s' of %" PRId64 " bytes at 0x%" PRIx64 " is not within %s",
                              buffer->name, buffer_all_bytes(buffer), buffer->address,
                              memory_name(buffer->memory));
    }
    return true;
}

static bool check_apart(const TileProgram *program, int core, GError **error) {
    g_autoptr(GArray) lifetimes = lifetimes_of(program, core);
    g_autoptr(GPtrArray) live = g_ptr_array_new();
    for (guint index = 0; index < lifetimes->len; index++) {
        Lifetime *own = &g_array_index(lifetimes, Lifetime, index);
        const Buffer *buffer = own->buffer;
        if (buffer->address == NO_ADDRESS || buffer->role == ROLE_CONSTANT)
            continue;
        for (guint place = live->len; place-- > 0;) {
            const Lifetime *earlier = live->pdata[place];
            const Buffer *other = earlier->buffer;
            if (earlier->last < own->first)
                g_ptr_array_remove_index_fast(live, place);
            else if (buffer->address < other->address + buffer_all_bytes(other) &&
                     other->address < buffer->address + buffer_all_bytes(buffer))
                return gpnpu_fail(error, GPNPU_ERROR_CAPACITY,
                                  "buffers '%s' and '%s' are live at once, and overlap",
                                  other->name, buffer->name);
        }
        g_ptr_array_add(live, own);
    }
    return true;
}

typedef struct {
    const TileProgram *program;
    Timeline timeline;
    GError *error;
} Check;

static bool check_within(const Buffer *buffer, Span span, int64_t bytes, GError **error) {
    if (span.start >= span.end || (span.start >= 0 && span.end <= bytes))
        return true;
    return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "bytes %" PRId64 " to %" PRId64
                      " of buffer '%s' are used, and it has %" PRId64,
                      span.start, span.end, buffer->name, bytes);
}

static bool check_operands(const KernelCall *call, GError **error) {
    for (int index = 0; index <= call->input_count; index++) {
        const Operand *operand = call_operand(call, index);
        if (!check_within(operand->buffer, operand_span(operand), operand->buffer->bytes, error))
            return call_blame(call, error);
    }
    return true;
}

static bool check_references(const TileProgram *program, const Statement *instance,
                             GError **error) {
    for (int index = 0; index < instance->reference_count; index++) {
        const Buffer *buffer = instance->references[index].buffer;
        if (buffer &&
            !check_within(buffer, statement_span(instance, index),
                          program->asynchronous ? buffer_all_bytes(buffer) : buffer->bytes, error))
            return false;
    }
    return true;
}

static bool check_engine(const Statement *copy, GError **error) {
    const Transfer *transfer = &copy->shape->transfer;
    const Buffer *near = copy->references[NEAR].buffer, *far = copy->references[FAR].buffer;
    bool on_array = engine_serves_array(transfer->engine);
    if (far->memory == (on_array ? MEMORY_OCM : MEMORY_EXTERNAL) &&
        (transfer->fill || near->memory == (on_array ? MEMORY_LRM : MEMORY_OCM)))
        return true;
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "a %s with buffer '%s' joins the wrong memories",
                      isa_engine_name(transfer->engine), far->name);
}

static bool check_races(const Timeline *timeline, const Statement *instance, GError **error) {
    for (IsaEngine engine = 0; engine < ISA_ENGINE_COUNT; engine++) {
        const Flight *rival = timeline_rival(timeline, engine, instance);
        if (rival)
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "a race: no wait has covered the %s with buffer '%s'",
                              isa_engine_name(engine), rival->references[FAR].buffer->name);
    }
    return true;
}

static void check_instance(void *user, const Statement *instance,
                           G_GNUC_UNUSED const Statement *source) {
    Check *check = user;
    GError **error = &check->error;
    if (check->error || !check_references(check->program, instance, error) ||
        (instance->kind == STATEMENT_KERNEL && !check_operands(instance->kernel, error)) ||
        (instance->kind == STATEMENT_COPY && !check_engine(instance, error)))
        return;
    if (check->program->asynchronous && check_races(&check->timeline, instance, error))
        timeline_run(&check->timeline, instance);
}

static bool check_statements(TileProgram *program, int core, GError **error) {
    Check check = {program, timeline_new(program), NULL};
    statements_run(program, program->cores[core], check_instance, &check);
    timeline_clear(&check.timeline);
    if (check.error)
        g_propagate_error(error, check.error);
    return !check.error;
}

bool tile_program_verify(TileProgram *program, GError **error) {
    if (!check_capacity(program, error))
        return false;
    for (int core = 0; core < program->core_count; core++)
        if ((!program->asynchronous && !check_apart(program, core, error)) ||
            !check_statements(program, core, error))
            return false;
    return true;
}
