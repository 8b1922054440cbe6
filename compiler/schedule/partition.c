/* Shares one inference among several cores, and gives each call its region.
 *
 * Every core has the tensors in OCM at the same addresses, but holds only what it made itself or
 * was sent. A call is either split along one axis or, where it is too small for that to pay, done
 * by every core alike. Before a call, each core is sent what it lacks of its inputs. As calls are
 * mostly split along the same axis, that is seldom more than a few rows at the edges. */
#include "compiler/schedule/stage.h"
#include "compiler/schedule/tiling/tiler.h"
#include "isa/integer.h"

enum { NOT_SPLIT = -1 };

/* A part of a buffer that one core made, and which of its slices along `axis`, the one with the
 * longest stride, each of the others has been sent. */
typedef struct {
    Operand part;
    int core, axis;
    struct {
        int32_t first, end;
    } sent[TILE_MAX_CORES];
} Holding;

typedef struct {
    Schedule *schedule;
    TileProgram *tiles;
    GHashTable *holdings; /* an array of Holding, by buffer */
    GHashTable *regions;  /* the index plus one, by whole call */
    int64_t external_bytes;
} Partition;

/* False where the core has nothing to do. */
static bool share_of(const Partition *partition, const KernelCall *call, int axis, int core,
                     KernelCall *share) {
    Box box = call->box;
    int64_t parts =
        axis == NOT_SPLIT ? 0 : MIN(partition->schedule->cores, box.shape.extents[axis]);
    if (core < parts)
        box_take_part(&box, axis, core, parts);
    *share = call_narrow(call, &box);
    return axis == NOT_SPLIT ? core == 0 || call->output.buffer->memory == MEMORY_OCM
                             : core < parts;
}

/* The axis with the longest stride, or -1 for a single element. */
static int outermost_axis(const Operand *operand) {
    int longest = -1;
    for (int axis = 0; axis < operand->shape.rank; axis++) {
        if (operand->shape.extents[axis] > 1 &&
            (longest < 0 || operand->view.strides[axis] > operand->view.strides[longest]))
            longest = axis;
    }
    return longest;
}

static int64_t slice_count(const Holding *holding) {
    return holding->axis < 0 ? 1 : holding->part.shape.extents[holding->axis];
}

static Operand slices_of(const Holding *holding, int64_t first, int64_t end) {
    Operand part = holding->part;
    if (holding->axis >= 0) {
        part.view.offset += first * part.view.strides[holding->axis];
        part.shape.extents[holding->axis] = end - first;
    }
    return part;
}

/* Writes `part` to external memory, without gaps. Sets `bytes` to its size there. */
static Transfer packing_transfer(const Operand *part, int64_t *bytes) {
    Transfer transfer = {.engine = ISA_ENGINE_WRITE, .bytes = operand_element_bytes(part)};
    *bytes = transfer.bytes;
    for (int axis = part->shape.rank - 1; axis >= 0; axis--) {
        transfer_add_axis(&transfer, part->shape.extents[axis], part->view.strides[axis], *bytes);
        *bytes *= part->shape.extents[axis];
    }
    return transfer;
}

/* The slices of a holding that touch the bytes [first, end), which become their numbers. */
static void slices_within(const Holding *holding, int64_t *first, int64_t *end) {
    Operand slice = slices_of(holding, 0, 1);
    const int64_t slice_first = operand_span(&slice).start, slice_end = operand_span(&slice).end;
    int64_t stride = holding->axis < 0 ? 1 : slice.view.strides[holding->axis];
    *first = *first < slice_end ? 0 : (*first - slice_end) / stride + 1;
    *end =
        *end <= slice_first ? 0 : MIN(divide_up(*end - slice_first, stride), slice_count(holding));
}

typedef struct {
    Holding *holding;
    int64_t first, end;
    uint64_t receivers;
} Need;

static void add_need(GArray *needs, Need need) {
    for (guint index = 0; index < needs->len; index++) {
        Need *other = &g_array_index(needs, Need, index);
        if (other->holding == need.holding && other->first == need.first &&
            other->end == need.end) {
            other->receivers |= need.receivers;
            return;
        }
    }
    g_array_append_val(needs, need);
}

static void add_needs(GArray *needs, const KernelCall *share, const Buffer *buffer,
                      const GArray *holdings, int core) {
    const Span needed = call_span_of(share, buffer);
    for (guint index = 0; holdings && index < holdings->len; index++) {
        Holding *holding = &g_array_index(holdings, Holding, index);
        Need need = {holding, needed.start, needed.end, UINT64_C(1) << core};
        slices_within(holding, &need.first, &need.end);
        bool has_them = holding->core == core || (need.first >= holding->sent[core].first &&
                                                  need.end <= holding->sent[core].end);
        if (need.first < need.end && !has_them)
            add_need(needs, need);
    }
}

static GArray *needs_of(const Partition *partition, const KernelCall *call, int axis) {
    GArray *needs = g_array_new(FALSE, FALSE, sizeof(Need));
    KernelCall share;
    for (int core = 0;
         core < partition->schedule->cores && share_of(partition, call, axis, core, &share);
         core++) {
        for (int input = 0; input < share.input_count; input++) {
            const Buffer *buffer = share.inputs[input].buffer;
            add_needs(needs, &share, buffer, g_hash_table_lookup(partition->holdings, buffer),
                      core);
        }
    }
    return needs;
}

static int64_t sending_cycles(const TileProgram *tiles, const Operand *part) {
    int64_t bytes = 0;
    Transfer transfer = packing_transfer(part, &bytes);
    Burst burst = burst_of(tiles->machine, &transfer);
    return burst_shared_cycles(tiles->machine, &burst, tiles->sharers);
}

static int64_t exchange_cycles(const Schedule *schedule, const GArray *needs) {
    int64_t writing[TILE_MAX_CORES] = {0}, reading[TILE_MAX_CORES] = {0}, most_written = 0,
            most_read = 0;
    for (guint index = 0; index < needs->len; index++) {
        const Need *need = &g_array_index(needs, Need, index);
        Operand part = slices_of(need->holding, need->first, need->end);
        int64_t cycles = sending_cycles(schedule->tiles, &part);
        writing[need->holding->core] += cycles;
        for (int core = 0; core < schedule->cores; core++) {
            reading[core] += need->receivers >> core & 1 ? cycles : 0;
            most_read = MAX(most_read, reading[core]);
        }
        most_written = MAX(most_written, writing[need->holding->core]);
    }
    return needs->len ? most_written + schedule->machine->barrier_cycles + most_read : 0;
}

/* What splitting is likely to cost the calls after this one. Unless it is along the output's
 * outermost axis, they will have to gather all of it. */
static int64_t later_cycles(const Schedule *schedule, const KernelCall *call, int split_axis,
                            const KernelCall *share) {
    if (split_axis == NOT_SPLIT || call->output.buffer->memory != MEMORY_OCM)
        return 0;
    int axis = outermost_axis(&call->output);
    int64_t least = schedule->machine->barrier_cycles + 3 * schedule->machine->ext_start_cycles;
    if (axis >= 0 && call->output.follows[axis] == split_axis)
        return least;
    return least + schedule->cores * sending_cycles(schedule->tiles, &share->output);
}

static int choose_split(const Partition *partition, const KernelCall *call, int region) {
    Schedule *schedule = partition->schedule;
    int best_axis = NOT_SPLIT;
    int64_t least = INT64_MAX;
    for (int axis = NOT_SPLIT; schedule->cores > 1 && axis < call->box.shape.rank; axis++) {
        KernelCall share;
        if (axis != NOT_SPLIT && call->box.shape.extents[axis] == 1)
            continue;
        share_of(partition, call, axis, 0, &share);
        g_autoptr(GArray) needs = needs_of(partition, call, axis);
        Staging staging = staging_of(schedule->tiles, &share);
        int64_t cycles = call_cost(schedule, &share, region, NULL) + staging.read_cycles +
                         staging.write_cycles + exchange_cycles(schedule, needs) +
                         later_cycles(schedule, call, axis, &share);
        best_axis = cycles < least ? axis : best_axis;
        least = MIN(least, cycles);
    }
    return best_axis;
}

static void add_to_cores(const Partition *partition, uint64_t cores, Statement statement) {
    for (int core = 0; core < partition->tiles->core_count; core++)
        if (cores >> core & 1)
            statements_add(partition->tiles->cores[core], statement);
}

/* Adds the sender's write, and returns the receivers' read. Each has its own place, as a slower
 * core may still be reading an earlier one. */
static Statement send(Partition *partition, const Need *need) {
    TileProgram *tiles = partition->tiles;
    Operand part = slices_of(need->holding, need->first, need->end);
    int64_t bytes = 0;
    Transfer transfer = packing_transfer(&part, &bytes);
    Buffer *halo = tile_program_buffer(tiles, "halo", MEMORY_EXTERNAL, ROLE_TENSOR, bytes);
    halo->address = ISA_EXTERNAL_BASE + partition->external_bytes;
    partition->external_bytes += buffer_all_bytes(halo);
    Reference near = reference_to(part.buffer, part.view.offset), far = reference_to(halo, 0);
    add_to_cores(partition, UINT64_C(1) << need->holding->core,
                 statement_copy(tiles, &transfer, near, far));
    for (int core = 0; core < tiles->core_count; core++) {
        if (need->receivers >> core & 1) {
            need->holding->sent[core].first = (int32_t)need->first;
            need->holding->sent[core].end = (int32_t)need->end;
        }
    }
    transfer.engine = ISA_ENGINE_READ;
    return statement_copy(tiles, &transfer, near, far);
}

static bool touches_shared_memory(const KernelCall *call) {
    bool touches = false;
    for (int index = 0; index <= call->input_count; index++) {
        const Buffer *buffer = call_operand(call, index)->buffer;
        touches |= buffer->role == ROLE_TENSOR && buffer->memory == MEMORY_EXTERNAL;
    }
    return touches;
}

static void exchange(Partition *partition, const KernelCall *call, int axis) {
    g_autoptr(GArray) needs = needs_of(partition, call, axis);
    g_autoptr(GArray) reads = g_array_new(FALSE, FALSE, sizeof(Statement));
    for (guint index = 0; index < needs->len; index++)
        statements_add(reads, send(partition, &g_array_index(needs, Need, index)));
    if (needs->len > 0 || (partition->schedule->cores > 1 && touches_shared_memory(call)))
        add_to_cores(partition, UINT64_MAX, (Statement){.kind = STATEMENT_BARRIER});
    for (guint index = 0; index < needs->len; index++)
        add_to_cores(partition, g_array_index(needs, Need, index).receivers,
                     *statement_at(reads, index));
}

/* Two slabs of one shape, as those on either side of an image are, take one transfer. */
static void fill_borders(const Partition *partition, Buffer *buffer) {
    for (guint index = 0; buffer->borders && index < buffer->borders->len; index++) {
        Border border = g_array_index(buffer->borders, Border, index);
        const Border *next = &g_array_index(buffer->borders, Border, index) + 1;
        if (index + 1 < buffer->borders->len && transfers_equal(&border.fill, &next->fill)) {
            transfer_add_axis(&border.fill, 2, 0, next->offset - border.offset);
            index++;
        }
        bool is_on_chip = buffer->memory == MEMORY_OCM;
        border.fill.engine = is_on_chip ? ISA_ENGINE_STORE : ISA_ENGINE_WRITE;
        if (is_on_chip)
            transfer_spread_fill(partition->tiles->machine, &border.fill);
        add_to_cores(partition, is_on_chip ? UINT64_MAX : 1,
                     statement_copy(partition->tiles, &border.fill, (Reference){0},
                                    reference_to(buffer, border.offset)));
    }
    g_clear_pointer(&buffer->borders, g_array_unref);
}

static void note_holding(const Partition *partition, const KernelCall *share, int core) {
    Buffer *buffer = share->output.buffer;
    GArray *holdings = g_hash_table_lookup(partition->holdings, buffer);
    if (!holdings)
        g_hash_table_insert(partition->holdings, buffer,
                            holdings = g_array_new(FALSE, FALSE, sizeof(Holding)));
    Holding holding = {.part = share->output, .core = core, .axis = outermost_axis(&share->output)};
    g_array_append_val(holdings, holding);
}

/* A user's kernel names the parts of its region as it runs. */
static int region_of(Partition *partition, const KernelCall *call) {
    int region = GPOINTER_TO_INT(g_hash_table_lookup(partition->regions, call->whole)) - 1;
    if (region >= 0)
        return region;
    region = tile_program_region(partition->tiles,
                                 (Region){.name = call_name(call), .call = call->whole});
    g_hash_table_insert(partition->regions, (KernelCall *)call->whole, GINT_TO_POINTER(region + 1));
    if (!call_is_copy(call) && call_node(call, 0)->operation == OP_CUSTOM)
        call_cost(partition->schedule, call, region, NULL);
    return region;
}

static void share_call(Partition *partition, const KernelCall *call) {
    TileProgram *tiles = partition->tiles;
    const int region = region_of(partition, call), axis = choose_split(partition, call, region);
    Region *described = &g_array_index(tiles->regions, Region, region);
    described->is_repeated = axis == NOT_SPLIT;
    described->lies_whole = axis == NOT_SPLIT && call == call->whole && call->stores;
    add_to_cores(partition, UINT64_MAX, (Statement){STATEMENT_REGION, .region = region});
    exchange(partition, call, axis);
    if (call->stores)
        fill_borders(partition, call->output.buffer);
    KernelCall share;
    for (int core = 0; core < tiles->core_count && share_of(partition, call, axis, core, &share);
         core++) {
        statements_add(tiles->cores[core],
                       statement_kernel(tiles, g_memdup2(&share, sizeof share)));
        if (axis != NOT_SPLIT && share.output.buffer->memory == MEMORY_OCM)
            note_holding(partition, &share, core);
    }
}

bool pass_partition(Schedule *schedule, GError **error) {
    TileProgram *tiles = schedule->tiles;
    g_autoptr(GHashTable) holdings =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    g_autoptr(GHashTable) regions = g_hash_table_new(NULL, NULL);
    Partition partition = {schedule, tiles, holdings, regions, external_data_bytes(tiles)};
    const GArray *statements = tiles->cores[0];
    tiles->core_count = schedule->cores;
    for (int core = 0; core < tiles->core_count; core++)
        tiles->cores[core] = tile_program_list(tiles);
    EACH_STATEMENT (statement, statements) {
        if (statement->kind == STATEMENT_KERNEL)
            share_call(&partition, statement->kernel);
        else
            add_to_cores(&partition, UINT64_MAX, *statement);
    }
    return check_external_size(partition.external_bytes, error);
}
