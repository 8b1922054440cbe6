/* Collects the statements, buffers and constants of one kernel call. */
#include "compiler/schedule/tiling/tiler.h"

#include "compiler/kernels/map.h"
#include "isa/integer.h"

#include <inttypes.h>
#include <string.h>

Tiler tiler_new(Schedule *schedule, TileProgram *program, const KernelCall *call) {
    Tiler tiler = {
        .schedule = schedule,
        .machine = schedule->machine,
        .tuning = schedule->options.tuning,
        .program = program,
        .is_trial = program != schedule->tiles,
        .lists = {tile_program_list(program)},
        .lrm_bytes = schedule->machine->lrm_size,
        .packed = g_byte_array_new(),
        .offsets =
            g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL),
    };
    tiler.lrm_bytes -= call && call->takes ? buffer_all_bytes(call->takes) : 0;
    tiler.lrm_bytes -= call && call->keeps ? buffer_all_bytes(call->keeps) : 0;
    return tiler;
}

void tiler_clear(Tiler *tiler) {
    g_byte_array_unref(tiler->packed);
    g_hash_table_unref(tiler->offsets);
    g_clear_error(&tiler->error);
}

void tiler_fail(Tiler *tiler, const char *format, ...) {
    if (tiler->error)
        return;
    va_list arguments;
    va_start(arguments, format);
    tiler->error = g_error_new_valist(GPNPU_ERROR, GPNPU_ERROR_CAPACITY, format, arguments);
    va_end(arguments);
}

Place place_moving(Place place, int loop, int64_t step_bytes) {
    if (loop != NO_LOOP)
        place.step_bytes[loop] += step_bytes;
    return place;
}

Reference tiler_lrm(Tiler *tiler, const char *name, int64_t bytes, const int64_t pes[PE_AXES]) {
    Buffer *buffer = tile_program_buffer(tiler->program, name, MEMORY_LRM, ROLE_TRANSIENT, bytes);
    if (pes)
        memcpy(buffer->distribution.pes, pes, sizeof buffer->distribution.pes);
    tiler->lrm_bytes -= buffer_all_bytes(buffer);
    if (tiler->lrm_bytes < 0)
        tiler_fail(tiler,
                   "buffer '%s' of %" PRId64 " bytes overflows the LRM of %d bytes by %" PRId64,
                   name, bytes, tiler->machine->lrm_size, -tiler->lrm_bytes);
    return reference_to(buffer, 0);
}

static Reference take_from_pool(Tiler *tiler, Pool *pool, const char *name, int64_t bytes) {
    if (!pool->buffer)
        pool->buffer = tile_program_buffer(tiler->program, name, MEMORY_OCM, ROLE_TRANSIENT, 0);
    Reference taken = reference_to(pool->buffer, pool->bytes);
    pool->bytes += round_up(bytes, BUFFER_ALIGNMENT);
    return taken;
}

Reference tiler_constant(Tiler *tiler, const void *data, int64_t bytes) {
    if (tiler->is_trial)
        return take_from_pool(tiler, &tiler->constants, "constants", bytes);
    g_autoptr(GBytes) key = g_bytes_new(data, (size_t)bytes);
    void *offset = NULL;
    if (g_hash_table_lookup_extended(tiler->offsets, key, NULL, &offset))
        return reference_to(tiler->constants.buffer, GPOINTER_TO_UINT(offset));
    static const uint8_t padding[BUFFER_ALIGNMENT];
    Reference taken = take_from_pool(tiler, &tiler->constants, "constants", bytes);
    g_byte_array_append(tiler->packed, data, (guint)bytes);
    g_byte_array_append(tiler->packed, padding, (guint)tiler->constants.bytes - tiler->packed->len);
    g_hash_table_insert(tiler->offsets, g_steal_pointer(&key), GUINT_TO_POINTER(taken.offset));
    return taken;
}

Reference tiler_scratch(Tiler *tiler, int64_t bytes) {
    return take_from_pool(tiler, &tiler->scratch, "scratch", bytes);
}

int tiler_loop(Tiler *tiler, int64_t extent, int64_t step, int64_t grain) {
    if (extent <= step)
        return NO_LOOP;
    g_assert(tiler->depth < TILE_MAX_DEPTH);
    Statement loop = statement_loop(tiler->program, extent, step, grain);
    statements_add(tiler->lists[tiler->depth], loop);
    tiler->lists[tiler->depth + 1] = loop.loop->statements;
    return tiler->depth++;
}

void tiler_end(Tiler *tiler, int loop) {
    tiler->depth -= loop != NO_LOOP;
}

static Reference reference_of(const Tiler *tiler, const Place *place) {
    Reference reference = reference_to(place->buffer, place->offset);
    Steps steps = {0};
    bool moves = false;
    for (int level = 0; level < tiler->depth; level++) {
        steps.bytes[tiler->depth - 1 - level] = (int32_t)place->step_bytes[level];
        moves |= place->step_bytes[level] != 0;
    }
    reference.steps = moves ? tile_program_copy(tiler->program, &steps, sizeof steps) : NULL;
    return reference;
}

void tiler_copy(Tiler *tiler, Transfer transfer, Place near, Place far) {
    for (TransferAxis *axis = transfer.axes; axis < transfer.axes + transfer.rank; axis++)
        axis->ragged_loop = axis->ragged_loop ? tiler->depth + 1 - axis->ragged_loop : 0;
    statements_add(tiler->lists[tiler->depth],
                   statement_copy(tiler->program, &transfer, reference_of(tiler, &near),
                                  reference_of(tiler, &far)));
}

void tiler_shift(Tiler *tiler, const Shift *shift, Reference source) {
    statements_add(tiler->lists[tiler->depth], statement_shift(tiler->program, shift, source));
}

const Body *tiler_body(Tiler *tiler, Builder *builder) {
    g_autoptr(Body) body =
        tiler->error ? NULL : builder_finish(builder, tiler->tuning & TUNE_REORDER, &tiler->error);
    if (!body)
        return NULL;
    body_measure(tiler->machine, body);
    if (body->height <= BODY_MAX_HEIGHT)
        return tile_program_body(tiler->program, g_steal_pointer(&body));
    tiler_fail(tiler, "nests more than %d loops", BODY_MAX_HEIGHT);
    return NULL;
}

void tiler_call(Tiler *tiler, const Body *body, const Place *arguments) {
    if (tiler->error)
        return;
    Reference references[BODY_MAX_PARAMETERS];
    for (int index = 0; index < body->parameter_count; index++)
        references[index] = reference_of(tiler, &arguments[index]);
    statements_add(tiler->lists[tiler->depth], statement_call(tiler->program, body, references));
}

Reference tiler_broadcast(Tiler *tiler, const char *name, Reference source, int64_t bytes) {
    Reference target = tiler_lrm(tiler, name, bytes, NULL);
    g_autoptr(Builder) builder = builder_new(tiler->machine, "broadcast");
    broadcast_write(builder, bytes);
    tiler_call(tiler, tiler_body(tiler, builder), (Place[]){place_at(source), place_at(target)});
    return target;
}

Reference tiler_tables(Tiler *tiler, const TablePlace *tables) {
    if (tables->count == 0)
        return (Reference){0};
    g_autofree uint8_t *packed = g_malloc0((size_t)tables_bytes(tables));
    int64_t bytes = 0;
    for (int index = 0; index < tables->count; bytes += table_bytes(tables->tables[index++]))
        table_pack(tables->tables[index], packed + bytes);
    Reference constant = tiler_constant(tiler, packed, bytes);
    return tables->in_lrm ? tiler_broadcast(tiler, "tables", constant, bytes) : constant;
}
