/* The gather kernel.
 *
 * A table that fits the LRM is broadcast, and each PE looks up its own indices. Otherwise the array
 * turns the indices into byte offsets, and the control core goes through them: it copies a short
 * row itself, and sends a longer one through the LRMs by DMA. A large constant table, such as an
 * embedding, stays in external memory, and only the chosen rows are read. */
#include "compiler/arithmetic/whole.h"
#include "compiler/code/transfer.h"
#include "compiler/kernels/kernels.h"
#include "compiler/kernels/tiles.h"

enum { INPUT_TABLE, INPUT_INDICES };
enum { STREAM_INDICES, STREAM_RESULTS };
enum {
    SCALAR_ROW_ELEMENTS = 8, /* the longest row that the control core copies itself */
    GATHER_LANES = 4,
    READ_START_BYTES = 800, /* what the external link moves while a transfer starts */
    ROW_INSTRUCTIONS = 10,  /* about, with their stalls */
};

typedef struct {
    Builder *builder;
    const Operand *table, *indices, *output;
    int element_bytes;
    int64_t row_length;
    bool has_first_column;       /* so that a stray index counts once, however the rows are cut */
    int offsets, source, target; /* x registers */
} Gather;

/* The bytes from the start of the table to the row of a stored index. */
static Value row_offset(Walk *walk, const Gather *gather, Value index) {
    Alu *alu = draft_alu(walk->draft);
    Value row = gather_row(alu, gather->output->node, index, gather->has_first_column);
    return alu_with(alu, ISA_VMUL, row, (int32_t)gather->table->stride_bytes[0]);
}

static Tiles tiles_over_indices(Gather *gather, WalkBody *body) {
    const GpnpuShape *shape = &gather->indices->shape;
    Tiles tiles = {.rank = shape->rank, .item_rank = shape->rank, .body = body, .user = gather};
    memcpy(tiles.extents, shape->extents, sizeof shape->extents);
    tiles_add_operand(&tiles, "indices", gather->indices, false);
    return tiles;
}

typedef struct {
    const Gather *gather;
    Value offset; /* a variable */
    IsaOperand table;
} Lookup;

static void look_up_elements(Walk *walk, void *user) {
    const Lookup *lookup = user;
    int32_t stride = (int32_t)lookup->gather->table->stride_bytes[1];
    Value elements[TILES_MAX_LANES];
    for (int lane = 0; lane < walk->lanes; lane++) {
        IsaOperand source = lookup->table;
        source.value += lane * stride;
        elements[lane] = draft_look_up(walk->draft, source, lookup->offset, 1);
    }
    if (lookup->gather->row_length > walk->lanes)
        draft_update(walk->draft, lookup->offset, ISA_VADD, value_constant(walk->lanes * stride));
    for (int lane = 0; lane < walk->lanes; lane++)
        walk_write(walk, STREAM_RESULTS, elements[lane]);
}

/* The table lies at the start of the LRM. */
static void look_up_row(Walk *walk, void *user) {
    const Gather *gather = user;
    Value offset = row_offset(walk, gather, walk_read(walk, STREAM_INDICES));
    Lookup lookup = {gather, draft_variable(walk->draft, offset),
                     isa_lrm(gather->table->node->format.type, 0, 0)};
    walk_inner_axes(walk, GATHER_LANES, look_up_elements, &lookup);
}

static Tiles lookup_tiles(Gather *gather) {
    Tiles tiles = tiles_over_indices(gather, look_up_row);
    tiles.extents[tiles.rank++] = gather->row_length;
    tiles_add_operand(&tiles, "rows", gather->output, true);
    tiles_simplify(&tiles);
    return tiles;
}

static void write_offsets(Walk *walk, void *gather) {
    Value offsets[TILES_MAX_LANES];
    for (int lane = 0; lane < walk->lanes; lane++)
        offsets[lane] = row_offset(walk, gather, walk_read(walk, STREAM_INDICES));
    for (int lane = 0; lane < walk->lanes; lane++)
        walk_write(walk, STREAM_RESULTS, offsets[lane]);
}

static int64_t make_offsets(Gather *gather) {
    Tiles tiles = tiles_over_indices(gather, write_offsets);
    Stream *offsets = &tiles.streams[tiles.stream_count++];
    int64_t bytes = WORD_BYTES;
    *offsets = (Stream){.name = "offsets", .type = GPNPU_I32, .written = true};
    for (int axis = tiles.rank - 1; axis >= 0; axis--) {
        offsets->stride_bytes[axis] = bytes;
        bytes *= tiles.extents[axis];
    }
    int64_t address = offsets->address = builder_scratch(gather->builder, bytes);
    tiles.lanes = GATHER_LANES;
    tiles_simplify(&tiles);
    tiles_emit(gather->builder, &tiles);
    return address;
}

static void copy_by_core(const Gather *gather) {
    static const IsaOpcode loads[] = {[1] = ISA_LB, [2] = ISA_LH, [4] = ISA_LW};
    static const IsaOpcode stores[] = {[1] = ISA_SB, [2] = ISA_SH, [4] = ISA_SW};
    Builder *builder = gather->builder;
    int held[SCALAR_ROW_ELEMENTS];
    for (int column = 0; column < gather->row_length; column++) {
        held[column] = builder_take_x(builder);
        builder_add(builder, held[column], gather->source,
                    gather->table->address + column * gather->table->stride_bytes[1]);
        builder_operate(builder, loads[gather->element_bytes], isa_x(held[column]),
                        isa_x(held[column]), ISA_NO_OPERAND);
    }
    for (int column = 0; column < gather->row_length; column++) {
        builder_add(builder, BUILDER_SPARE, gather->target,
                    column * gather->output->stride_bytes[gather->output->shape.rank - 1]);
        builder_operate(builder, stores[gather->element_bytes], ISA_NO_OPERAND,
                        isa_x(BUILDER_SPARE), isa_x(held[column]));
        builder_release_x(builder, held[column]);
    }
}

/* Moves `pes` runs of `length` elements, from column `first` of a row on, through the LRM. */
static Transfer row_transfer(const Gather *gather, IsaEngine engine, int64_t first, int64_t pes,
                             int64_t length) {
    const Operand *operand = engine == ISA_ENGINE_LOAD ? gather->table : gather->output;
    int64_t stride = operand->stride_bytes[operand->shape.rank - 1];
    int64_t spacing = gpnpu_machine_pes(gather->builder->machine) / pes;
    Transfer transfer = {.engine = engine,
                         .far_base = engine == ISA_ENGINE_LOAD ? gather->source : gather->target,
                         .far = (engine == ISA_ENGINE_LOAD ? operand->address : 0) + first * stride,
                         .bytes = gather->element_bytes};
    transfer_add_axis(&transfer, length, gather->element_bytes, stride);
    transfer_add_axis(&transfer, pes, spacing * ISA_LRM_PE_STRIDE, length * stride);
    return transfer;
}

/* Each part of a row is loaded into one half of the LRM while the last is stored from the other.
 * Writes the code where `half` is a register, and returns the cycles. */
static int64_t copy_by_dma(const Gather *gather, int half) {
    Builder *builder = gather->builder;
    const GpnpuMachine *machine = builder->machine;
    int64_t half_bytes = machine->lrm_size / 2;
    int64_t room = half_bytes / gather->element_bytes;
    int64_t cycles = 0;
    for (int64_t first = 0; first < gather->row_length;) {
        int64_t left = gather->row_length - first;
        int64_t pes =
            left > room * machine->pe_rows ? gpnpu_machine_pes(machine) : machine->pe_rows;
        int64_t length = MIN(left / pes, room);
        if (left % pes &&
            left * gather->element_bytes <= (int64_t)ROW_INSTRUCTIONS * 2 * WORD_BYTES) {
            pes = 1;
            length = left;
        } else if (!length) {
            pes = left;
            length = 1;
        }
        Transfer load = row_transfer(gather, ISA_ENGINE_LOAD, first, pes, length);
        Transfer store = row_transfer(gather, ISA_ENGINE_STORE, first, pes, length);
        load.near_base = store.near_base = half;
        cycles += ROW_INSTRUCTIONS +
                  MAX(transfer_cost(machine, &load).cycles, transfer_cost(machine, &store).cycles);
        first += pes * length;
        if (!half)
            continue;
        builder_transfer(builder, &load);
        builder_wait(builder, ISA_ENGINE_LOAD, 0);
        builder_wait(builder, ISA_ENGINE_STORE, 0);
        builder_transfer(builder, &store);
        builder_add(builder, BUILDER_SPARE, 0, half_bytes);
        builder_operate(builder, ISA_SUB, isa_x(half), isa_x(BUILDER_SPARE), isa_x(half));
    }
    return cycles;
}

static Transfer external_row(const Gather *gather) {
    Transfer transfer = {.engine = ISA_ENGINE_READ,
                         .near_base = gather->target,
                         .far_base = gather->source,
                         .far = gather->table->address,
                         .bytes = gather->element_bytes};
    transfer_add_axis(&transfer, gather->row_length,
                      gather->output->stride_bytes[gather->output->shape.rank - 1],
                      gather->table->stride_bytes[1]);
    return transfer;
}

static int64_t row_cycles(const Gather *gather) {
    const int element_cycles = 5;
    if (gather->table->stays_external) {
        Transfer read = external_row(gather);
        return transfer_cost(gather->builder->machine, &read).cycles;
    }
    return gather->row_length <= SCALAR_ROW_ELEMENTS
               ? ROW_INSTRUCTIONS + element_cycles * gather->row_length
               : copy_by_dma(gather, 0);
}

static void copy_rows(const Gather *gather, int axis, int half) {
    Builder *builder = gather->builder;
    const GpnpuShape *shape = &gather->indices->shape;
    if (axis == shape->rank) {
        builder_operate(builder, ISA_LW, isa_x(gather->source), isa_x(gather->offsets),
                        ISA_NO_OPERAND);
        builder_add(builder, gather->offsets, gather->offsets, WORD_BYTES);
        Transfer read = external_row(gather);
        if (gather->table->stays_external)
            builder_transfer(builder, &read);
        else if (half)
            copy_by_dma(gather, half);
        else
            copy_by_core(gather);
    } else if (shape->extents[axis] == 1) {
        copy_rows(gather, axis + 1, half);
    } else {
        int64_t stride = gather->output->stride_bytes[axis];
        builder_loop(builder, shape->extents[axis]);
        copy_rows(gather, axis + 1, half);
        builder_add(builder, gather->target, gather->target, stride);
        builder_end(builder);
        builder_add(builder, gather->target, gather->target, -stride * shape->extents[axis]);
    }
}

static void gather_by_offsets(Gather *gather) {
    Builder *builder = gather->builder;
    int64_t offsets = make_offsets(gather);
    gather->offsets = builder_take_x(builder);
    gather->source = builder_take_x(builder);
    gather->target = builder_take_x(builder);
    builder_add(builder, gather->offsets, 0, offsets);
    builder_add(builder, gather->target, 0, gather->output->address);
    int half = 0;
    if (gather->row_length > SCALAR_ROW_ELEMENTS && !gather->table->stays_external) {
        half = builder_take_x(builder);
        builder_add(builder, half, 0, builder_lrm(builder, builder->machine->lrm_size, "rows"));
    }
    copy_rows(gather, 0, half);
    builder_wait(builder, gather->table->stays_external ? ISA_ENGINE_READ : ISA_ENGINE_STORE, 0);
    builder->predicted_cycles += gpnpu_shape_elements(&gather->indices->shape) * row_cycles(gather);
}

/* Whether it is one run of OCM, in any order of its two axes, as the bus needs it. */
static bool is_one_run(const Operand *table, int element_bytes) {
    int64_t last_bytes = 0;
    for (int axis = 0; axis < 2; axis++)
        last_bytes += (table->shape.extents[axis] - 1) * table->stride_bytes[axis];
    return !table->stays_external && table->stride_bytes[0] >= 0 && table->stride_bytes[1] >= 0 &&
           last_bytes == (gpnpu_shape_elements(&table->shape) - 1) * element_bytes;
}

/* Writes nothing, and returns false, where the table does not fit or going by offsets is faster. */
static bool gather_in_lrm(Gather *gather) {
    Builder *builder = gather->builder;
    const Operand *table = gather->table;
    int64_t table_bytes = gpnpu_shape_elements(&table->shape) * gather->element_bytes;
    Builder with_table = *builder;
    with_table.lrm_bytes = round_up(table_bytes, WORD_BYTES);
    if (!is_one_run(table, gather->element_bytes) ||
        with_table.lrm_bytes >= builder->machine->lrm_size)
        return false;
    Tiles tiles = lookup_tiles(gather);
    int64_t rows = gpnpu_shape_elements(&gather->indices->shape);
    /* Making the offsets takes about as long as two more rows. */
    if (table_bytes / WORD_BYTES + tiles_cycles(&with_table, &tiles) >=
        (rows + 2) * row_cycles(gather))
        return false;
    broadcast_to_lrm(builder, builder_lrm(builder, table_bytes, "table"), table->address,
                     table_bytes);
    tiles_emit(builder, &tiles);
    return true;
}

static void gather_emit(Builder *builder, const Task *piece) {
    const Operand *table = &piece->inputs[INPUT_TABLE];
    Gather gather = {.builder = builder,
                     .table = table,
                     .indices = &piece->inputs[INPUT_INDICES],
                     .output = &piece->output,
                     .element_bytes = gpnpu_type_bytes(table->node->format.type),
                     .row_length = table->shape.extents[1],
                     .has_first_column = piece->origin[piece->space.rank - 1] == 0};
    if (!gather_in_lrm(&gather))
        gather_by_offsets(&gather);
}

Task *gather_task(const Arithmetic *arithmetic, const Node *node) {
    static const Kernel kernel = {"gather", gather_emit, NULL, NULL};
    Task *task = task_new(arithmetic, &kernel, &node, 1);
    Operand *table = task_add_input(task, node->inputs[0], 0);
    table->follows[1] = node->shape.rank - 1;
    int64_t row_bytes = table->shape.extents[1] * gpnpu_type_bytes(node->format.type);
    table->stays_external = table->node->operation == OP_CONSTANT &&
                            node_elements(node->inputs[1]) * (row_bytes + READ_START_BYTES) <
                                table->shape.extents[0] * row_bytes;
    task->output.contiguous_rows = table->stays_external;
    task_add_input(task, node->inputs[1], node->shape.rank - 1);
    return task;
}
