/* The recurrent kernel. Each PE has a hidden unit, or one of each group where there are more units
 * than PEs, and keeps that unit's state in its LRM. Its weights stay there too, if they fit.
 *
 * A step multiplies the weights by the hidden state, which arrives over the bus, works out the
 * gates, and stores the new state to OCM twice: for the next step, and in the output's format. */
#include "compiler/arithmetic/recurrent_layer.h"
#include "compiler/code/reorder.h"
#include "compiler/code/transfer.h"
#include "compiler/kernels/kernels.h"
#include "compiler/kernels/tiles.h"

enum { INPUT_GATES, INPUT_HIDDEN };

/* A unit's record is a word of scale for each gate, a word of bias in a GRU, and then its rows of
 * weights. */
typedef struct {
    RecurrentLayer layer;
    int64_t header_bytes, row_bytes, record_bytes;
    uint8_t *records;
} Packed;

/* The pointers that loops move. Those in OCM are offsets from an operand or constant. */
enum { AT_GATES, AT_OUTPUT, AT_HIDDEN, AT_CELL, AT_NEXT_HIDDEN, AT_RECORD, AT_STATE, AT_COUNT };

typedef struct {
    Builder *builder;
    Draft *draft;
    const Task *piece;
    const Packed *packed;
    const RecurrentLayer *layer; /* of that */
    int64_t pes, groups;
    bool resident;       /* whether the weights stay in LRM */
    int64_t chunk_bytes; /* of a row, where the weights are streamed */

    int64_t records, scratch;                     /* in OCM */
    int32_t gates, result, hidden, record, chunk; /* in LRM */
    bool curve_fits;
    Cursor at[AT_COUNT];
    int64_t group_bytes[AT_COUNT];
    int hidden_now; /* x register: what the bus reads, from `scratch` on */
    int64_t dma_cycles;
} Run;

/* A transfer of `bytes` for each of `count` units, which lie `unit_bytes` apart in OCM. */
static Transfer unit_transfer(const Run *run, IsaEngine engine, int32_t near, const Cursor *far,
                              int64_t bytes, int64_t count, int64_t unit_bytes) {
    int64_t spacing = gpnpu_machine_pes(run->builder->machine) / run->pes;
    Transfer transfer = {.engine = engine,
                         .near = near,
                         .far_base = far->pointer,
                         .far = far->lag_bytes,
                         .bytes = bytes};
    transfer_add_axis(&transfer, count, spacing * ISA_LRM_PE_STRIDE, unit_bytes);
    return transfer;
}

static Transfer operand_transfer(const Run *run, const Operand *operand, int32_t near, int at,
                                 int64_t count) {
    Transfer transfer =
        unit_transfer(run, operand == &run->piece->output ? ISA_ENGINE_STORE : ISA_ENGINE_LOAD,
                      near, &run->at[at], gpnpu_type_bytes(operand->node->format.type), count,
                      operand->stride_bytes[operand->shape.rank - 1]);
    transfer.far += operand->address;
    return transfer;
}

static int64_t start_transfer(const Run *run, Transfer transfer) {
    builder_transfer(run->builder, &transfer);
    return transfer_cost(run->builder->machine, &transfer).cycles;
}

static int64_t load_records(const Run *run, int32_t near, int64_t offset, int64_t bytes,
                            int64_t count) {
    const Cursor *far = run->resident ? &(Cursor){0} : &run->at[AT_RECORD];
    Transfer transfer =
        unit_transfer(run, ISA_ENGINE_LOAD, near, far, bytes, count, run->packed->record_bytes);
    transfer.far += run->records + offset;
    return start_transfer(run, transfer);
}

static void catch_up(Run *run) {
    for (int at = 0; at < AT_COUNT; at++)
        cursor_catch_up(run->builder, &run->at[at]);
}

static void move_by_groups(Run *run, int64_t groups) {
    for (int at = 0; at < AT_COUNT; at++)
        run->at[at].lag_bytes += groups * run->group_bytes[at];
}

/* `body` is given the number of units in the group, and returns the cycles it waits for DMA. */
static int64_t for_each_group(Run *run, int64_t (*body)(Run *, int64_t)) {
    int64_t full_groups = run->layer->units / run->pes;
    if (run->groups == 1)
        return body(run, run->pes);
    catch_up(run);
    builder_loop(run->builder, full_groups);
    int64_t cycles = run->groups * body(run, run->pes);
    move_by_groups(run, 1);
    catch_up(run);
    builder_end(run->builder);
    if (full_groups < run->groups)
        body(run, run->layer->units % run->pes);
    move_by_groups(run, -full_groups);
    return cycles;
}

static Fixed read_as(const Run *run, const GpnpuFormat *format, const Cursor *cursor,
                     int64_t offset) {
    return fixed_stored(draft_read(run->draft, cursor_at(cursor, format->type, offset)), format);
}

static IsaOperand header_word(const Run *run, int word) {
    const Cursor *cursor = run->resident ? &run->at[AT_RECORD] : &(Cursor){0};
    return cursor_at(cursor, GPNPU_I32, run->record + word * WORD_BYTES);
}

static void write_word(const Run *run, const GpnpuFormat *format, const Cursor *cursor,
                       int64_t offset, Value word) {
    draft_write(run->draft, cursor_at(cursor, format->type, offset), word);
}

static void write_hidden(const Run *run, Fixed hidden, bool first) {
    write_word(run, &run->layer->hidden, &(Cursor){0}, run->hidden,
               cell_hidden_word(draft_alu(run->draft), run->layer, hidden, first));
}

static void write_state(const Run *run, Fixed state, bool first) {
    write_word(run, &run->layer->state, &run->at[AT_STATE], 0,
               cell_state_word(draft_alu(run->draft), run->layer, state, first));
}

static void write_result(const Run *run, Fixed value) {
    write_word(run, &run->layer->node->format, &(Cursor){0}, run->result,
               cell_output_word(draft_alu(run->draft), run->layer, value));
}

static int64_t store_hidden(const Run *run, int64_t count) {
    int bytes = gpnpu_type_bytes(run->layer->hidden.type);
    Transfer transfer = unit_transfer(run, ISA_ENGINE_STORE, run->hidden, &run->at[AT_NEXT_HIDDEN],
                                      bytes, count, bytes);
    transfer.far += run->scratch;
    return start_transfer(run, transfer);
}

/* The operand that a pointer moves through, or NULL. */
static const Operand *operand_at(const Task *piece, int at) {
    const Node *node = piece->output.node;
    if (at == AT_GATES || at == AT_OUTPUT)
        return at == AT_GATES ? &piece->inputs[INPUT_GATES] : &piece->output;
    if (at == AT_HIDDEN && !node_is_uniform(node->inputs[2], NULL))
        return &piece->inputs[INPUT_HIDDEN];
    if (at == AT_CELL && node->recurrence.cell == CELL_LSTM &&
        !node_is_uniform(node->inputs[3], NULL))
        return &piece->inputs[piece->input_count - 1];
    return NULL;
}

/* Where the first state is uniform the task has no operand for it. */
static Fixed first_state(Run *run, const Node *node, int at, int64_t count) {
    float value = 0;
    if (node_is_uniform(node, &value))
        return fixed_constant(value);
    const Operand *operand = operand_at(run->piece, at);
    run->dma_cycles += start_transfer(run, operand_transfer(run, operand, run->gates, at, count));
    builder_wait(run->builder, ISA_ENGINE_LOAD, 0);
    return read_as(run, &node->format, &(Cursor){0}, run->gates);
}

static int64_t begin_group(Run *run, int64_t count) {
    const RecurrentLayer *layer = run->layer;
    Fixed hidden = first_state(run, layer->node->inputs[2], AT_HIDDEN, count);
    bool has_cell = layer->node->recurrence.cell == CELL_LSTM;
    Fixed state = has_cell ? first_state(run, layer->node->inputs[3], AT_CELL, count) : hidden;
    write_state(run, state, true);
    write_hidden(run, hidden, true);
    int64_t cycles = store_hidden(run, count);
    builder_wait(run->builder, ISA_ENGINE_STORE, 0);
    return cycles;
}

static int64_t multiply_chunk(Run *run, Value sum, int64_t offset, int64_t bytes, int64_t count) {
    GpnpuType type = run->layer->node->weights.type;
    int64_t cycles = load_records(run, run->chunk, offset, bytes, count);
    builder_wait(run->builder, ISA_ENGINE_LOAD, 0);
    draft_mac(run->draft, sum, isa_lrm(type, 0, run->chunk), run->layer->hidden.type,
              (int)(bytes / gpnpu_type_bytes(type)));
    return cycles;
}

/* Streaming is bound by the DMA, many times over, so one buffer will do. */
static Value multiply_row(Run *run, int gate, int64_t count, int64_t *cycles) {
    const RecurrentLayer *layer = run->layer;
    int64_t row = run->packed->header_bytes + gate * run->packed->row_bytes;
    builder_seek(run->builder, run->hidden_now, run->scratch);
    if (run->resident)
        return draft_dot(
            run->draft,
            cursor_at(&run->at[AT_RECORD], layer->node->weights.type, run->record + row),
            layer->hidden.type, (int)layer->units);
    Value sum = draft_variable(run->draft, value_constant(0));
    Cursor *record = &run->at[AT_RECORD];
    int64_t chunks = run->packed->row_bytes / run->chunk_bytes;
    builder_loop(run->builder, chunks);
    *cycles += chunks * multiply_chunk(run, sum, row, run->chunk_bytes, count);
    builder_add(run->builder, record->pointer, record->pointer, run->chunk_bytes);
    builder_end(run->builder);
    if (run->packed->row_bytes % run->chunk_bytes)
        *cycles += multiply_chunk(run, sum, row, run->packed->row_bytes % run->chunk_bytes, count);
    record->lag_bytes -= chunks * run->chunk_bytes;
    return sum;
}

static int64_t store_result(const Run *run, int64_t count) {
    return start_transfer(
        run, operand_transfer(run, &run->piece->output, run->result, AT_OUTPUT, count));
}

static int64_t load_gates(const Run *run, int64_t count) {
    const Operand *gates = &run->piece->inputs[INPUT_GATES];
    Transfer transfer = operand_transfer(run, gates, run->gates, AT_GATES, count);
    transfer_add_axis(&transfer, run->layer->gates, WORD_BYTES,
                      run->layer->units * gates->stride_bytes[2]);
    return start_transfer(run, transfer);
}

/* Fills in all but the sums. */
static void read_cell_inputs(const Run *run, CellInputs *inputs) {
    const RecurrentLayer *layer = run->layer;
    for (int gate = 0; gate < layer->gates; gate++) {
        inputs->fed[gate] = read_as(run, &layer->node->inputs[0]->format, &(Cursor){0},
                                    run->gates + gate * WORD_BYTES)
                                .value;
        inputs->row_scales[gate] = draft_read(run->draft, header_word(run, gate));
    }
    inputs->state = read_as(run, &layer->state, &run->at[AT_STATE], 0).value;
    if (layer->biases)
        inputs->bias = draft_read(run->draft, header_word(run, layer->gates));
}

/* The last result may still be on its way while the MACs run, and the gates' inputs have half of
 * the MACs' time to arrive. */
static int64_t step_group(Run *run, int64_t count) {
    const RecurrentLayer *layer = run->layer;
    int64_t gates_cycles = load_gates(run, count);
    int64_t cycles =
        run->resident ? 0 : load_records(run, run->record, 0, run->packed->header_bytes, count);
    builder_wait(run->builder, ISA_ENGINE_STORE, 1);
    CellInputs inputs = {0};
    for (int gate = 0; gate < layer->gates; gate++) {
        inputs.sums[gate] = multiply_row(run, gate, count, &cycles);
        if (gate == layer->gates / 2) {
            builder_wait(run->builder, ISA_ENGINE_LOAD, 0);
            builder_wait(run->builder, ISA_ENGINE_STORE, 0);
        }
    }
    read_cell_inputs(run, &inputs);
    CellState next = cell_advance(draft_alu(run->draft), layer, &inputs);
    write_hidden(run, next.hidden, false);
    int64_t hidden_cycles = store_hidden(run, count);
    write_state(run, next.state, false);
    write_result(run, next.hidden);
    store_result(run, count);
    return cycles + (run->resident ? hidden_cycles / 2 + MAX(gates_cycles - 2 * hidden_cycles, 0)
                                   : gates_cycles);
}

static int64_t finish_group(Run *run, int64_t count) {
    const RecurrentLayer *layer = run->layer;
    builder_wait(run->builder, ISA_ENGINE_STORE, 0);
    write_result(run, read_as(run, &layer->state, &run->at[AT_STATE], 0));
    return store_result(run, count);
}

/* The scratch holds two hidden states, at 0 and `bytes`: the bus reads one while DMA fills the
 * other. */
static void swap_hidden_buffers(Run *run) {
    Cursor *next = &run->at[AT_NEXT_HIDDEN];
    int64_t bytes = run->layer->units * gpnpu_type_bytes(run->layer->hidden.type);
    builder_add(run->builder, run->hidden_now, next->pointer, next->lag_bytes);
    builder_add(run->builder, next->pointer, 0, bytes);
    builder_operate(run->builder, ISA_SUB, isa_x(next->pointer), isa_x(next->pointer),
                    isa_x(run->hidden_now));
    next->lag_bytes = 0;
}

static void move_in_time(Run *run, int64_t steps) {
    run->at[AT_GATES].lag_bytes += steps * run->piece->inputs[INPUT_GATES].stride_bytes[0];
    run->at[AT_OUTPUT].lag_bytes += steps * run->piece->output.stride_bytes[0];
}

static void run_sequence(Run *run) {
    const Recurrence *recurrence = &run->layer->node->recurrence;
    int64_t steps = run->layer->steps;
    int64_t cycles = for_each_group(run, begin_group);
    swap_hidden_buffers(run);
    move_in_time(run, recurrence->reverse ? steps - 1 : 0);
    catch_up(run);
    builder_loop(run->builder, steps);
    cycles += steps * for_each_group(run, step_group);
    swap_hidden_buffers(run);
    move_in_time(run, recurrence->reverse ? -1 : 1);
    catch_up(run);
    builder_end(run->builder);
    move_in_time(run, recurrence->reverse ? steps + 1 : 0);
    if (recurrence->keeps_cell)
        cycles += for_each_group(run, finish_group);
    move_in_time(run, -steps);
    builder_wait(run->builder, ISA_ENGINE_STORE, 0);
    run->dma_cycles += cycles;
}

static void allocate(Run *run) {
    Builder *builder = run->builder;
    const RecurrentLayer *layer = run->layer;
    run->records =
        builder_constant(builder, run->packed->records, layer->units * run->packed->record_bytes);
    run->scratch =
        builder_scratch(builder, 2 * layer->units * gpnpu_type_bytes(layer->hidden.type));
    run->gates = builder_lrm(builder, (int64_t)layer->gates * WORD_BYTES, "gates");
    run->hidden = builder_lrm(builder, WORD_BYTES, "hidden state");
    run->result = builder_lrm(builder, WORD_BYTES, "result");
    run->at[AT_STATE].lag_bytes = builder_lrm(builder, run->groups * WORD_BYTES, "states");
    int64_t spare_bytes = builder->machine->lrm_size - builder->lrm_bytes;
    int64_t tanh_bytes = layer->uses_curve ? curve_bytes(&layer->tanh) : 0;
    run->curve_fits = spare_bytes - tanh_bytes >= run->packed->header_bytes + WORD_BYTES;
    spare_bytes -= run->curve_fits ? tanh_bytes : 0;
    run->resident =
        run->groups * run->packed->record_bytes <= spare_bytes && layer->units <= ISA_MAX_RUN;
    run->record = builder_lrm(builder,
                              run->resident ? run->groups * run->packed->record_bytes
                                            : run->packed->header_bytes,
                              "weights");
    if (!run->resident) {
        int64_t words =
            CLAMP(spare_bytes - run->packed->header_bytes, WORD_BYTES, ISA_MAX_RUN) / WORD_BYTES;
        run->chunk_bytes = MIN(words * WORD_BYTES, run->packed->row_bytes);
        run->chunk = builder_lrm(builder, run->chunk_bytes, "streamed weights");
    }
}

/* Returns the cycles until the first step can run. */
static int64_t load_weights_and_curve(Run *run, TablePlace *curve) {
    const RecurrentLayer *layer = run->layer;
    int64_t cycles = 0;
    for (int64_t group = 0; run->resident && group < run->groups; group++)
        cycles +=
            load_records(run, (int32_t)(run->record + group * run->packed->record_bytes),
                         group * run->pes * run->packed->record_bytes, run->packed->record_bytes,
                         MIN(run->pes, layer->units - group * run->pes));
    if (layer->uses_curve)
        tables_load(run->builder, curve);
    builder_wait(run->builder, ISA_ENGINE_LOAD, 0);
    return cycles;
}

static void set_pointers(Run *run) {
    for (int at = 0; at < AT_COUNT; at++) {
        const Operand *operand = operand_at(run->piece, at);
        if (operand)
            run->group_bytes[at] = run->pes * operand->stride_bytes[operand->shape.rank - 1];
        run->at[at].pointer = builder_take_x(run->builder);
        builder_add(run->builder, run->at[at].pointer, 0, run->at[at].lag_bytes);
        run->at[at].lag_bytes = 0;
    }
    run->group_bytes[AT_NEXT_HIDDEN] = run->pes * gpnpu_type_bytes(run->layer->hidden.type);
    run->group_bytes[AT_RECORD] = run->packed->record_bytes * (run->resident ? 1 : run->pes);
    run->group_bytes[AT_STATE] = WORD_BYTES;
    run->hidden_now = builder_take_x(run->builder);
}

static void recurrent_emit(Builder *builder, const Task *piece) {
    const Packed *packed = piece->details;
    const RecurrentLayer *layer = &packed->layer;
    int64_t batch = piece->output.shape.extents[1];
    int64_t predicted_cycles = builder->predicted_cycles;
    Run run = {.builder = builder, .piece = piece, .packed = packed, .layer = layer};
    run.groups = divide_up(layer->units, gpnpu_machine_pes(builder->machine));
    run.pes = divide_up(layer->units, run.groups);
    allocate(&run);
    TablePlace curve = {{&layer->tanh.cells, &layer->tanh.pieces}, CURVE_TABLES, run.curve_fits, 0};
    predicted_cycles += load_weights_and_curve(&run, &curve);
    set_pointers(&run);

    run.draft = draft_new(builder);
    draft_use_tables(run.draft, curve);
    builder_loop(builder, batch);
    run_sequence(&run);
    for (int at = 0; at < AT_COUNT; at++) {
        const Operand *operand = operand_at(piece, at);
        run.at[at].lag_bytes += operand ? operand->stride_bytes[operand->shape.rank - 2] : 0;
    }
    catch_up(&run);
    builder_end(builder);
    draft_finish(run.draft);

    g_autoptr(GArray) items = g_array_copy(builder->items);
    if (builder->tuning & TUNE_REORDER)
        reorder_items(builder->machine, items);
    builder->predicted_cycles = predicted_cycles +
                                reorder_estimate_cycles(builder->machine, items) +
                                batch * run.dma_cycles;
}

static Work recurrent_work(const Task *task) {
    const RecurrentLayer *layer = &((const Packed *)task->details)->layer;
    int64_t gates = gpnpu_shape_elements(&task->inputs[INPUT_GATES].shape);
    int64_t macs = gates * layer->units;
    return (Work){macs,
                  macs * gpnpu_type_bytes(layer->hidden.type) *
                      gpnpu_type_bytes(layer->node->weights.type),
                  gates};
}

static Packed *pack(RecurrentLayer layer) {
    const QuantisedWeights *weights = &layer.node->weights;
    int weight_bytes = gpnpu_type_bytes(weights->type);
    Packed packed = {layer, .header_bytes = (layer.gates + (layer.biases != NULL)) * WORD_BYTES,
                     .row_bytes = layer.units * weight_bytes};
    packed.record_bytes = packed.header_bytes + layer.gates * packed.row_bytes;
    packed.records = g_malloc((size_t)(layer.units * packed.record_bytes));
    for (int64_t unit = 0; unit < layer.units; unit++) {
        uint8_t *header = packed.records + unit * packed.record_bytes;
        uint8_t *weight = header + packed.header_bytes;
        for (int gate = 0; gate < layer.gates; gate++, header += WORD_BYTES) {
            int64_t row = gate * layer.units + unit;
            isa_store_element(header, GPNPU_I32, layer.row_scales[row]);
            for (int64_t column = 0; column < layer.units; column++, weight += weight_bytes)
                isa_store_element(weight, weights->type,
                                  weights->values[row * layer.units + column]);
        }
        if (layer.biases)
            isa_store_element(header, GPNPU_I32, layer.biases[unit]);
    }
    return g_memdup2(&packed, sizeof packed);
}

static void free_packed(void *details) {
    Packed *packed = details;
    recurrent_layer_clear(&packed->layer);
    g_free(packed->records);
    g_free(packed);
}

/* Only the batch, the last axis but one of every operand, can be cut. */
static void follow_batch(Operand *operand) {
    for (int axis = 0; axis < operand->shape.rank; axis++)
        operand->follows[axis] = axis == operand->shape.rank - 2 ? 0 : OPERAND_WHOLE;
}

Task *recurrent_task(const Arithmetic *arithmetic, const Node *node) {
    static const Kernel kernel = {"recurrent", recurrent_emit, recurrent_work, free_packed};
    Task *task = task_new(arithmetic, &kernel, &node, 1);
    task->details = pack(recurrent_layer_new(arithmetic, node));
    task->space = (GpnpuShape){1, {node->shape.extents[1]}};
    follow_batch(&task->output);
    follow_batch(task_add_input(task, node->inputs[0], 0));
    for (int input = 2; input < (node->recurrence.cell == CELL_LSTM ? 4 : 3); input++)
        if (!node_is_uniform(node->inputs[input], NULL))
            follow_batch(task_add_input(task, node->inputs[input], 0));
    return task;
}
