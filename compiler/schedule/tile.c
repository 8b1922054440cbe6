/* Turns each kernel call into loops, copies and calls of bodies.
 *
 * A kernel sees only operands that are on the chip. Any others, and its constants, pass through
 * buffers in OCM, and the call is cut into pieces where those would not fit. Long external copies
 * are written as several, so that the pipeliner can overlap them with the work on their first
 * parts. */
#include "compiler/schedule/stage.h"
#include "compiler/schedule/tiling/arrival.h"
#include "isa/integer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { CONSTANTS = CALL_MAX_INPUTS + 1, SCRATCH, STAGING_BUFFERS, MOST_CHUNKS = 16 };

typedef struct {
    Schedule *schedule;
    TileProgram *tiles;
    GHashTable *constants; /* the external Buffer, by its contents */
    GArray *statements;    /* that it makes */
    int region;
    Backlog backlog; /* of the latest piece */

    /* Of the present call: its room in OCM, and the buffers there that its pieces take turns in. */
    int64_t room_bytes;
    Buffer *buffers[STAGING_BUFFERS];
    const Buffer *held_constants;
    GPtrArray *lrm; /* the Buffers of its latest piece */
} Tiling;

/* The axis that follows the call's slowest one: its stride and its extent. */
static TransferAxis slowest_axis(const KernelCall *call, const Operand *operand) {
    for (int followed = 0; followed < call->box.shape.rank; followed++)
        for (int axis = 0; call->box.shape.extents[followed] > 1 && axis < operand->shape.rank;
             axis++)
            if (operand->follows[axis] == followed)
                return (TransferAxis){operand->shape.extents[axis], 0,
                                      llabs(operand->view.strides[axis]), 0};
    return (TransferAxis){0};
}

/* Gives the transfer an axis like `slowest`, which may be a part of its run, and returns its index.
 */
static int expose_axis(Transfer *transfer, TransferAxis slowest) {
    for (int axis = 0; axis < transfer->rank; axis++)
        if (llabs(transfer->axes[axis].far_stride) == slowest.far_stride)
            return axis;
    int64_t period = slowest.count * slowest.far_stride;
    if (slowest.count < 2 || period == 0 || transfer->bytes % period ||
        transfer->rank + 2 > TRANSFER_MAX_AXES)
        return -1;
    transfer_add_axis(transfer, transfer->bytes / period, period, period);
    transfer_add_axis(transfer, slowest.count, slowest.far_stride, slowest.far_stride);
    transfer->bytes = slowest.far_stride;
    return transfer->rank - 1;
}

static void add_copy(const Tiling *tiling, const Transfer *transfer, Reference near,
                     Reference far) {
    Burst simple = burst_of(tiling->tiles->machine, transfer);
    near.offset += simple.near_shift;
    far.offset += simple.far_shift;
    statements_add(tiling->statements, statement_copy(tiling->tiles, &simple.transfer, near, far));
}

static void cut_run(const Tiling *tiling, Transfer transfer, Reference near, Reference far,
                    int64_t chunks) {
    const int64_t bytes = transfer.bytes,
                  step = round_up(divide_up(bytes, chunks), BUFFER_ALIGNMENT);
    for (int64_t first = 0; first < bytes; first += step) {
        transfer.bytes = MIN(step, bytes - first);
        add_copy(tiling, &transfer, reference_to(near.buffer, near.offset + first),
                 reference_to(far.buffer, far.offset + first));
    }
}

/* Each chunk costs a start, and saves the wait for those behind it. */
static void add_chunks(const Tiling *tiling, Transfer transfer, Reference near, Reference far,
                       TransferAxis slowest) {
    const GpnpuMachine *machine = tiling->tiles->machine;
    double starts = (double)burst_of(machine, &transfer).cycles / machine->ext_start_cycles;
    int64_t chunks = tiling->schedule->options.tuning & TUNE_PREFETCH ? (int64_t)sqrt(starts) : 1;
    chunks = CLAMP(chunks, 1, MOST_CHUNKS);
    int axis = chunks > 1 ? expose_axis(&transfer, slowest) : -1;
    if (axis < 0) {
        cut_run(tiling, transfer, near, far, transfer.rank == 0 ? chunks : 1);
        return;
    }
    const TransferAxis whole = transfer.axes[axis];
    chunks = MIN(chunks, whole.count);
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        int64_t first = whole.count * chunk / chunks;
        transfer.axes[axis].count = whole.count * (chunk + 1) / chunks - first;
        add_copy(tiling, &transfer,
                 reference_to(near.buffer, near.offset + first * whole.near_stride),
                 reference_to(far.buffer, far.offset + first * whole.far_stride));
    }
}

static void copy_staged(const Tiling *tiling, const KernelCall *piece, const Staging *staging,
                        int index) {
    const Staged *staged = &staging->operands[index];
    const Operand *operand = call_operand(piece, index);
    if (staged->owner == index)
        add_chunks(tiling, staged->transfer, reference_to(tiling->buffers[index], 0),
                   reference_to(operand->buffer, staged->far), slowest_axis(piece, operand));
}

static void read_constants(Tiling *tiling, Tiler *tiler) {
    if (tiler->packed->len == 0)
        return;
    g_autoptr(GBytes) contents = g_byte_array_free_to_bytes(tiler->packed);
    tiler->packed = g_byte_array_new();
    Buffer *constant = g_hash_table_lookup(tiling->constants, contents);
    if (!constant) {
        constant = tile_program_buffer(tiling->tiles, "packed", MEMORY_EXTERNAL, ROLE_CONSTANT,
                                       tiler->constants.bytes);
        constant->contents = g_bytes_ref(contents);
        g_hash_table_insert(tiling->constants, contents, constant);
    }
    if (constant == tiling->held_constants)
        return;
    tiling->held_constants = constant;
    add_chunks(tiling, (Transfer){.engine = ISA_ENGINE_READ, .bytes = constant->bytes},
               reference_to(tiling->buffers[CONSTANTS], 0), reference_to(constant, 0),
               (TransferAxis){0});
}

static void forget_buffers(Tiling *tiling) {
    for (int index = 0; index < STAGING_BUFFERS; index++)
        tiling->buffers[index] = NULL;
    tiling->held_constants = NULL;
}

/* Runs the kernel on the piece as it lies in OCM. */
static void run_kernel(Tiling *tiling, Tiler *tiler, KernelCall piece, const Staging *staging) {
    for (int index = 0; index <= piece.input_count; index++) {
        const Staged *staged = &staging->operands[index];
        Operand *operand = call_operand(&piece, index);
        if (staged->owner < 0)
            continue;
        Buffer **buffer = &tiling->buffers[staged->owner];
        if (!*buffer)
            *buffer = tile_program_buffer(tiling->tiles, operand->buffer->name, MEMORY_OCM,
                                          ROLE_TRANSIENT, 0);
        operand->buffer = *buffer;
        operand->view = staged->view;
    }
    tiler->region = tiling->region;
    tiler->constants.buffer = tiling->buffers[CONSTANTS];
    tiler->scratch.buffer = tiling->buffers[SCRATCH];
    if (call_span_of(&piece, tiling->backlog.buffer).end > 0)
        tiler->backlog = tiling->backlog;
    piece.kernel->tile(tiler, &piece);
    tiling->backlog = backlog_of(tiler, &piece.output);
    tiling->buffers[CONSTANTS] = tiler->constants.buffer;
    tiling->buffers[SCRATCH] = tiler->scratch.buffer;
}

/* Grows the buffers to what the piece needs, if they then fit. Returns their bytes either way. */
static int64_t grow_buffers(const Tiling *tiling, const Tiler *tiler, const Staging *staging) {
    int64_t needs[STAGING_BUFFERS], all_bytes = 0;
    for (int index = 0; index < STAGING_BUFFERS; index++) {
        needs[index] = index == CONSTANTS ? tiler->constants.bytes
                       : index == SCRATCH ? tiler->scratch.bytes
                                          : staging->operands[index].bytes;
        needs[index] =
            MAX(needs[index], tiling->buffers[index] ? tiling->buffers[index]->bytes : 0);
        all_bytes += round_up(needs[index], BUFFER_ALIGNMENT);
    }
    for (int index = 0; all_bytes <= tiling->room_bytes && index < STAGING_BUFFERS; index++)
        if (tiling->buffers[index])
            tiling->buffers[index]->bytes = needs[index];
    return all_bytes;
}

static void note_lrm(void *buffers, Buffer *buffer, G_GNUC_UNUSED Use use) {
    if (buffer->memory == MEMORY_LRM && !g_ptr_array_find(buffers, buffer, NULL))
        g_ptr_array_add(buffers, buffer);
}

static void swap_buffers(const GArray *statements, GPtrArray *old, const GPtrArray *heirs) {
    EACH_STATEMENT (statement, statements) {
        guint place = 0;
        if (statement->kind == STATEMENT_LOOP)
            swap_buffers(statement->loop->statements, old, heirs);
        for (int index = 0; index < statement->reference_count; index++)
            if (g_ptr_array_find(old, statement->references[index].buffer, &place))
                statement->references[index].buffer = heirs->pdata[place];
    }
}

/* A product's pieces that need the same buffers in LRM share them. Their slots then go on taking
 * turns, and a piece's first load hides behind the last work of the one before. */
static void share_lrm(Tiling *tiling, const GArray *statements) {
    g_autoptr(GPtrArray) own = g_ptr_array_new();
    EACH_STATEMENT (statement, statements)
        statement_each_buffer(statement, note_lrm, own);
    bool are_alike = own->len == tiling->lrm->len;
    int64_t bytes = 0;
    for (guint index = 0; are_alike && index < own->len; index++) {
        const Buffer *one = own->pdata[index], *other = tiling->lrm->pdata[index];
        are_alike = one->bytes == other->bytes && g_str_equal(one->name, other->name);
        bytes += buffer_all_bytes(one);
    }
    if (are_alike && bytes <= tiling->tiles->machine->lrm_size) {
        swap_buffers(statements, own, tiling->lrm);
        return;
    }
    g_ptr_array_set_size(tiling->lrm, 0);
    g_ptr_array_extend(tiling->lrm, own, NULL, NULL);
}

static bool tile_pieces(Tiling *tiling, const KernelCall *call, const Cut *cut, GError **error);

static bool cut_again(Tiling *tiling, const KernelCall *piece, int64_t needed_bytes,
                      GError **error) {
    Cut cut = {piece->box.shape, needed_bytes, 0};
    if (!piece->takes && !piece->keeps && cut_shrink(tiling->tiles, piece, &cut))
        return tile_pieces(tiling, piece, &cut, error);
    g_autofree char *name = call_name(piece);
    return gpnpu_fail(error, GPNPU_ERROR_CAPACITY,
                      "node '%s': its smallest piece needs %" PRId64 " bytes of OCM, %" PRId64
                      " more than there are",
                      name, needed_bytes, needed_bytes - tiling->room_bytes);
}

static bool tile_piece(Tiling *tiling, const KernelCall *piece, bool is_first, GError **error) {
    const Staging staging = staging_of(tiling->tiles, piece);
    if (staging.bytes > tiling->room_bytes)
        return cut_again(tiling, piece, staging.bytes, error);
    g_auto(Tiler) tiler = tiler_new(tiling->schedule, tiling->tiles, piece);
    run_kernel(tiling, &tiler, *piece, &staging);
    if (tiler.error) {
        g_propagate_error(error, g_steal_pointer(&tiler.error));
        return call_blame(piece, error);
    }
    int64_t needed_bytes = grow_buffers(tiling, &tiler, &staging);
    if (needed_bytes > tiling->room_bytes && is_first)
        return cut_again(tiling, piece, needed_bytes, error);
    if (needed_bytes > tiling->room_bytes) {
        forget_buffers(tiling);
        return tile_piece(tiling, piece, true, error);
    }
    Region *region = &g_array_index(tiling->tiles->regions, Region, tiling->region);
    if (!region->plan.dataflow)
        region->plan = tiler.plan;
    if (call_is_product(piece))
        share_lrm(tiling, tiler.lists[0]);
    read_constants(tiling, &tiler);
    for (int input = 0; input < piece->input_count; input++)
        copy_staged(tiling, piece, &staging, input);
    g_array_append_vals(tiling->statements, tiler.lists[0]->data, tiler.lists[0]->len);
    copy_staged(tiling, piece, &staging, piece->input_count);
    return true;
}

static bool has_other_constants(const KernelCall *call, const Box *one, const Box *other) {
    for (int axis = 0; axis < one->shape.rank; axis++)
        if (call->constant_axes >> axis & 1 && one->origin[axis] != other->origin[axis])
            return true;
    return false;
}

/* Pieces with the same constants take turns in the same buffers. Others get new ones, so that their
 * constants can come as far ahead as OCM has room. */
static bool tile_pieces(Tiling *tiling, const KernelCall *call, const Cut *cut, GError **error) {
    g_autoptr(GArray) boxes = cut_boxes(call, cut);
    for (guint index = 0; index < boxes->len; index++) {
        KernelCall piece = call_narrow(call, &g_array_index(boxes, Box, index));
        const bool starts_anew =
            index == 0 ||
            has_other_constants(call, &piece.box, &g_array_index(boxes, Box, index - 1));
        if (starts_anew)
            forget_buffers(tiling);
        if (!tile_piece(tiling, &piece, starts_anew, error))
            return false;
    }
    return true;
}

static bool tile_call(Tiling *tiling, const KernelCall *call, GError **error) {
    Transfer direct;
    if (staging_is_direct(tiling->tiles, call, &direct)) {
        bool inward = direct.engine == ISA_ENGINE_READ;
        const Operand *near = inward ? &call->output : call->inputs,
                      *far = inward ? call->inputs : &call->output;
        add_chunks(tiling, direct, reference_to(near->buffer, near->view.offset),
                   reference_to(far->buffer, far->view.offset), slowest_axis(call, far));
        tiling->backlog = inward ? backlog_of_read(tiling->tiles, &direct, near) : (Backlog){0};
        return true;
    }
    g_ptr_array_set_size(tiling->lrm, 0);
    Cut cut = cut_choose(tiling->tiles, call, tiling->room_bytes);
    return tile_pieces(tiling, call, &cut, error);
}

static bool tile_core(Tiling *tiling, int core, GError **error) {
    TileProgram *tiles = tiling->tiles;
    const GArray *statements = tiles->cores[core];
    g_autoptr(GArray) spans = free_spans(tiles, core, memory_span(tiles->machine, MEMORY_OCM));
    tiling->statements = tiles->cores[core] = tile_program_list(tiles);
    for (guint index = 0; index < statements->len; index++) {
        const Statement *statement = statement_at(statements, index);
        const Span *span = &g_array_index(spans, Span, index);
        tiling->room_bytes = span->end - span->start;
        tiling->region = statement->kind == STATEMENT_REGION ? statement->region : tiling->region;
        if (statement->kind != STATEMENT_KERNEL)
            statements_add(tiling->statements, *statement);
        else if (!gpnpu_observer_progress(tiling->schedule->options.observer, "tiling", index,
                                          statements->len, error) ||
                 !tile_call(tiling, statement->kernel, error))
            return false;
    }
    return true;
}

bool pass_tile(Schedule *schedule, GError **error) {
    g_autoptr(GHashTable) constants = g_hash_table_new(g_bytes_hash, g_bytes_equal);
    g_autoptr(GPtrArray) lrm = g_ptr_array_new();
    Tiling tiling = {schedule, schedule->tiles, .constants = constants, .lrm = lrm};
    if (schedule->tiles->regions->len == 0)
        tile_program_region(schedule->tiles, (Region){.name = g_strdup("exit")});
    for (int core = 0; core < schedule->tiles->core_count; core++)
        if (!tile_core(&tiling, core, error))
            return false;
    return true;
}
