/* The control core copies a short row itself, and sends a longer one through the LRMs by DMA. A
 * large constant table, such as an embedding, stays in external memory, and only the chosen rows
 * are read. */
#include "compiler/kernels/gather.h"

#include "compiler/arithmetic/whole.h"

#include <stdlib.h>

enum { STREAM_INDICES, STREAM_RESULTS };

enum {
    SCALAR_ROW_ELEMENTS = 8, /* the longest row that the control core copies itself */
    SCALAR_ROWS = 4,         /* that it copies at once, which hides a load's latency */
    SCALAR_ELEMENT_CYCLES = 2,
    ROW_INSTRUCTIONS = 10, /* about, with their stalls */
};

static int64_t row_length(const Gather *gather) {
    return gather->table->shape.extents[1];
}

static int64_t column_bytes(const Operand *operand) {
    return operand->view.strides[operand->shape.rank - 1];
}

/* The bytes from the start of the table to the row of the next index. */
static Value row_offset(Walk *walk, const Gather *gather) {
    Alu *alu = builder_alu(walk->builder);
    Value index = walk_read(walk, STREAM_INDICES);
    Value row = gather_row(alu, gather->output->node, index, gather->has_first_column);
    return alu_with(alu, ISA_VMUL, row, (int32_t)gather->table->view.strides[0]);
}

typedef struct {
    const Gather *gather;
    Value offset; /* a variable */
    IsaOperand table;
} Lookup;

static void look_up_elements(Walk *walk, void *user) {
    const Lookup *lookup = user;
    int32_t stride = (int32_t)column_bytes(lookup->gather->table);
    Value elements[ITEMS_MAX_LANES];
    for (int lane = 0; lane < walk->lanes; lane++) {
        IsaOperand source = lookup->table;
        source.value += lane * stride;
        elements[lane] = builder_look_up(walk->builder, source, lookup->offset, 1);
    }
    if (row_length(lookup->gather) > walk->lanes)
        builder_update(walk->builder, lookup->offset, ISA_VADD,
                       value_constant(walk->lanes * stride));
    for (int lane = 0; lane < walk->lanes; lane++)
        walk_write(walk, STREAM_RESULTS, elements[lane]);
}

void gather_look_up_row(Walk *walk, void *user) {
    const Gather *gather = user;
    int table = walk_extra(walk, gather->table_in_lrm);
    Lookup lookup = {gather, builder_variable(walk->builder, row_offset(walk, gather)),
                     isa_lrm(gather->table->node->format.type, table, 0)};
    walk_inner_axes(walk, GATHER_LANES, look_up_elements, &lookup);
}

void gather_write_offsets(Walk *walk, void *gather) {
    Value offsets[ITEMS_MAX_LANES];
    for (int lane = 0; lane < walk->lanes; lane++)
        offsets[lane] = row_offset(walk, gather);
    for (int lane = 0; lane < walk->lanes; lane++)
        walk_write(walk, STREAM_RESULTS, offsets[lane]);
}

/* With no builder, rows are only timed. The rest are x registers. */
typedef struct {
    const GpnpuMachine *machine;
    const Gather *gather;
    int64_t lrm_bytes;
    Builder *builder;
    int offsets, table, source, target;
    int half, halves; /* of the LRM: the one to use next, and the sum of both addresses */
} Copier;

bool gather_stages_rows(const Gather *gather) {
    return row_length(gather) > SCALAR_ROW_ELEMENTS && !gather->table->stays_external;
}

static bool is_copied_by_core(const Gather *gather) {
    return !gather_stages_rows(gather) && !gather->table->stays_external;
}

/* A load into `word`, or a store of it, so many bytes from `base`. */
static void access_word(Builder *builder, IsaOpcode opcode, bool stores, int word, int base,
                        int64_t offset_bytes) {
    enum { FURTHEST_OFFSET = 2047 };
    const bool is_near = llabs(offset_bytes) <= FURTHEST_OFFSET;
    if (!is_near)
        builder_add(builder, BUILDER_SPARE, base, offset_bytes);
    builder_emit(builder, (IsaInstruction){.opcode = opcode,
                                           .d = stores ? ISA_NO_OPERAND : isa_x(word),
                                           .a = isa_x(is_near ? base : BUILDER_SPARE),
                                           .b = stores ? isa_x(word) : ISA_NO_OPERAND,
                                           .immediate = is_near ? (int32_t)offset_bytes : 0});
}

/* Puts the addresses of the next rows in new registers. */
static void find_rows(const Copier *copier, int rows, int *sources) {
    Builder *builder = copier->builder;
    for (int row = 0; row < rows; row++) {
        sources[row] = builder_take_x(builder);
        access_word(builder, ISA_LW, false, sources[row], copier->offsets,
                    (int64_t)row * WORD_BYTES);
    }
    builder_add(builder, copier->offsets, copier->offsets, (int64_t)rows * WORD_BYTES);
    for (int row = 0; row < rows; row++)
        builder_operate(builder, ISA_ADD, isa_x(sources[row]), isa_x(sources[row]),
                        isa_x(copier->table));
}

/* How many rows one turn of the innermost loop copies. */
static int rows_at_once(const Gather *gather) {
    return is_copied_by_core(gather)
               ? (int)MIN(SCALAR_ROW_ELEMENTS / row_length(gather), SCALAR_ROWS)
               : 1;
}

/* Several rows, `pitch_bytes` apart in the result, so that each load waits behind the others. */
static void copy_by_core(const Copier *copier, int rows, int64_t pitch_bytes) {
    static const IsaOpcode loads[] = {[1] = ISA_LB, [2] = ISA_LH, [4] = ISA_LW};
    static const IsaOpcode stores[] = {[1] = ISA_SB, [2] = ISA_SH, [4] = ISA_SW};
    const Gather *gather = copier->gather;
    Builder *builder = copier->builder;
    const int bytes = operand_element_bytes(gather->table), columns = (int)row_length(gather);
    int sources[SCALAR_ROWS] = {0}, held[SCALAR_ROW_ELEMENTS] = {0};
    find_rows(copier, rows, sources);
    for (int index = 0; index < rows * columns; index++) {
        held[index] = builder_take_x(builder);
        access_word(builder, loads[bytes], false, held[index], sources[index / columns],
                    index % columns * column_bytes(gather->table));
    }
    for (int index = 0; index < rows * columns; index++) {
        access_word(builder, stores[bytes], true, held[index], copier->target,
                    index / columns * pitch_bytes + index % columns * column_bytes(gather->output));
        builder_release_x(builder, held[index]);
    }
    for (int row = 0; row < rows; row++)
        builder_release_x(builder, sources[row]);
}

/* Moves `pes` runs of `length` elements of a row between OCM and LRM. */
static Burst part_burst(const Copier *copier, IsaEngine engine, int64_t pes, int64_t length) {
    const Operand *operand =
        engine == ISA_ENGINE_LOAD ? copier->gather->table : copier->gather->output;
    int64_t spacing = gpnpu_machine_pes(copier->machine) / pes;
    Transfer transfer = {.engine = engine, .bytes = operand_element_bytes(operand)};
    transfer_add_axis(&transfer, length, transfer.bytes, column_bytes(operand));
    transfer_add_axis(&transfer, pes, spacing * ISA_LRM_PE_STRIDE, length * column_bytes(operand));
    return burst_of(copier->machine, &transfer);
}

static int64_t copy_part(const Copier *copier, int64_t first, int64_t pes, int64_t length) {
    Builder *builder = copier->builder;
    Burst load = part_burst(copier, ISA_ENGINE_LOAD, pes, length);
    Burst store = part_burst(copier, ISA_ENGINE_STORE, pes, length);
    if (builder) {
        builder_transfer(builder, &load, (Address){copier->half, 0},
                         (Address){copier->source, first * column_bytes(copier->gather->table)});
        builder_wait(builder, ISA_ENGINE_LOAD, 0);
        builder_wait(builder, ISA_ENGINE_STORE, 0);
        builder_transfer(builder, &store, (Address){copier->half, 0},
                         (Address){copier->target, first * column_bytes(copier->gather->output)});
        builder_operate(builder, ISA_SUB, isa_x(copier->half), isa_x(copier->halves),
                        isa_x(copier->half));
    }
    return ROW_INSTRUCTIONS + MAX(load.cycles, store.cycles);
}

/* Each part of a row is loaded into one half of the LRM while the last is stored from the other. */
static int64_t copy_through_lrm(const Copier *copier) {
    const GpnpuMachine *machine = copier->machine;
    int64_t element_bytes = operand_element_bytes(copier->gather->table);
    int64_t room = copier->lrm_bytes / 2 / element_bytes, cycles = 0;
    for (int64_t first = 0; first < row_length(copier->gather);) {
        int64_t left = row_length(copier->gather) - first;
        int64_t pes =
            left > room * machine->pe_rows ? gpnpu_machine_pes(machine) : machine->pe_rows;
        int64_t length = MIN(left / pes, room);
        if (left % pes && left * element_bytes <= (int64_t)ROW_INSTRUCTIONS * 2 * WORD_BYTES) {
            pes = 1;
            length = left;
        } else if (!length) {
            pes = left;
            length = 1;
        }
        cycles += copy_part(copier, first, pes, length);
        first += pes * length;
    }
    return cycles;
}

static int64_t read_row(const Copier *copier) {
    const Gather *gather = copier->gather;
    Transfer transfer = {.engine = ISA_ENGINE_READ, .bytes = operand_element_bytes(gather->table)};
    transfer_add_axis(&transfer, row_length(gather), column_bytes(gather->output),
                      column_bytes(gather->table));
    Burst read = burst_of(copier->machine, &transfer);
    if (copier->builder)
        builder_transfer(copier->builder, &read, (Address){copier->target, 0},
                         (Address){copier->source, 0});
    return read.cycles;
}

static int64_t copy_by_dma(const Copier *copier) {
    return copier->gather->table->stays_external ? read_row(copier) : copy_through_lrm(copier);
}

int64_t gather_row_cycles(const GpnpuMachine *machine, const Gather *gather, int64_t lrm_bytes) {
    if (is_copied_by_core(gather))
        return ROW_INSTRUCTIONS / rows_at_once(gather) + SCALAR_ELEMENT_CYCLES * row_length(gather);
    return copy_by_dma(&(Copier){.machine = machine, .gather = gather, .lrm_bytes = lrm_bytes});
}

static void copy_next_rows(Copier copier, int rows, int64_t pitch_bytes) {
    if (is_copied_by_core(copier.gather)) {
        copy_by_core(&copier, rows, pitch_bytes);
        return;
    }
    find_rows(&copier, 1, &copier.source);
    copy_by_dma(&copier);
    builder_release_x(copier.builder, copier.source);
}

static void copy_rows(const Copier *copier, int axis) {
    Builder *builder = copier->builder;
    const GpnpuShape *shape = &copier->gather->indices->shape;
    while (axis < shape->rank && shape->extents[axis] == 1)
        axis++;
    if (axis == shape->rank) {
        copy_next_rows(*copier, 1, 0);
        return;
    }
    const int64_t extent = shape->extents[axis],
                  stride = copier->gather->output->view.strides[axis];
    bool is_innermost = true;
    for (int later = axis + 1; later < shape->rank; later++)
        is_innermost &= shape->extents[later] == 1;
    const int step = is_innermost ? rows_at_once(copier->gather) : 1;
    builder_loop(builder, extent / step);
    if (is_innermost)
        copy_next_rows(*copier, step, stride);
    else
        copy_rows(copier, axis + 1);
    builder_add(builder, copier->target, copier->target, step * stride);
    builder_end(builder);
    if (extent % step)
        copy_next_rows(*copier, (int)(extent % step), stride);
    builder_add(builder, copier->target, copier->target, -stride * (extent - extent % step));
}

static int operand_parameter(Builder *builder, const Operand *operand, Use use) {
    Span span = operand_span(operand);
    return builder_parameter(builder, use, span.start - operand->view.offset,
                             span.end - operand->view.offset);
}

void gather_write_copies(Builder *builder, const Gather *gather, int64_t lrm_bytes) {
    Copier copier = {builder_machine(builder), gather, lrm_bytes, .builder = builder};
    int64_t rows = gpnpu_shape_elements(&gather->indices->shape);
    copier.offsets = builder_parameter(builder, USE_READS, 0, rows * WORD_BYTES);
    copier.table = operand_parameter(builder, gather->table, USE_READS);
    copier.target = operand_parameter(builder, gather->output, USE_WRITES);
    if (gather_stages_rows(gather)) {
        copier.half = builder_parameter(builder, USE_BOTH, 0, lrm_bytes);
        copier.halves = builder_take_x(builder);
        builder_operate(builder, ISA_ADD, isa_x(copier.halves), isa_x(copier.half),
                        isa_x(copier.half));
        builder_add(builder, copier.halves, copier.halves, lrm_bytes / 2);
    }
    copy_rows(&copier, 0);
    if (is_copied_by_core(gather))
        return;
    builder_wait(builder, gather->table->stays_external ? ISA_ENGINE_READ : ISA_ENGINE_STORE, 0);
    int64_t row_cycles = gather_row_cycles(copier.machine, gather, lrm_bytes);
    builder_hide_cycles(builder, rows * MAX(row_cycles - 2L * ROW_INSTRUCTIONS, 0));
}
