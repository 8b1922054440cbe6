/* Recurrent layers. Each PE has a hidden unit, or one of each group where there are more units than
 * PEs, and keeps that unit's state in its LRM. Its weights stay there too, if they fit. Every
 * step's hidden state has a place of its own in OCM, from which the bus takes it for the next. */
#include "compiler/kernels/recurrent.h"
#include "compiler/schedule/tiling/kernels.h"
#include "compiler/schedule/tiling/tiler.h"
#include "isa/integer.h"

#include <inttypes.h>

enum { INPUT_GATES, FIRST_STATE_INPUT = 2, STATE_INPUTS = 2 };

typedef struct {
    Tiler *tiler;
    const KernelCall *call;
    const Cells *cells;
    const RecurrentLayer *layer; /* of those */
    int64_t pes, groups, hidden_bytes;
    bool holds_weights;
    int64_t chunk_bytes; /* of a row, where the weights are streamed */
    TablePlace tables;
    Reference constants, history;                                /* in OCM */
    Reference gates, states, hidden, result, units, chunk, sums; /* in LRM */
    Reference tables_start;
    int batch_loop;
} Sequence;

static int64_t units_of_group(const Sequence *sequence, int64_t group) {
    return MIN(sequence->pes, sequence->layer->units - group * sequence->pes);
}

/* A transfer of `bytes` for each unit of a group, which lie `unit_bytes` apart in OCM from `far`
 * on. */
static void copy_units(const Sequence *sequence, Transfer transfer, int64_t group, Place near,
                       Place far, int64_t unit_bytes) {
    int64_t spacing = gpnpu_machine_pes(sequence->tiler->machine) / sequence->pes;
    transfer_add_axis(&transfer, units_of_group(sequence, group), spacing * ISA_LRM_PE_STRIDE,
                      unit_bytes);
    tiler_copy(sequence->tiler, transfer, near,
               place_after(far, group * sequence->pes * unit_bytes));
}

static Transfer element_transfer(IsaEngine engine, const Operand *operand) {
    return (Transfer){.engine = engine, .bytes = operand_element_bytes(operand)};
}

/* The batch is the last axis but one of every operand. `start` is its place in the first batch. */
static void copy_operand(const Sequence *sequence, Transfer transfer, int64_t group, Reference near,
                         const Operand *operand, Place start) {
    const int64_t *strides = &operand->view.strides[operand->shape.rank - 2];
    copy_units(sequence, transfer, group, place_at(near),
               place_moving(start, sequence->batch_loop, strides[0]), strides[1]);
}

static void load_constants(const Sequence *sequence, int64_t group, Place near, Place far,
                           int64_t bytes) {
    copy_units(sequence, (Transfer){.engine = ISA_ENGINE_LOAD, .bytes = bytes}, group, near, far,
               sequence->cells->unit_bytes);
}

static void store_hidden(const Sequence *sequence, int64_t group, Place far) {
    int bytes = gpnpu_type_bytes(sequence->layer->hidden.type);
    copy_units(sequence, (Transfer){.engine = ISA_ENGINE_STORE, .bytes = bytes}, group,
               place_at(sequence->hidden), far, bytes);
}

static Place state_of(const Sequence *sequence, int64_t group) {
    return place_after(place_at(sequence->states), group * WORD_BYTES);
}

static void start_group(const Sequence *sequence, int64_t group, const Reference *firsts) {
    Place arguments[STATE_INPUTS + 2];
    int count = 0;
    for (; count < sequence->call->input_count - 1; count++) {
        const Operand *first = &sequence->call->inputs[1 + count];
        copy_operand(sequence, element_transfer(ISA_ENGINE_LOAD, first), group, firsts[count],
                     first, place_of(first));
        arguments[count] = place_at(firsts[count]);
    }
    arguments[count++] = state_of(sequence, group);
    arguments[count] = place_at(sequence->hidden);
    g_autoptr(Builder) builder = builder_new(sequence->tiler->machine, "first_state");
    cells_write_start(builder, sequence->cells);
    tiler_call(sequence->tiler, tiler_body(sequence->tiler, builder), arguments);
    store_hidden(sequence, group, place_at(sequence->history));
}

/* Takes `count` chunks of `bytes` each, from `start` in a gate's row on. */
static void stream_chunks(const Sequence *sequence, int64_t group, int gate, Place hidden,
                          int64_t start, int64_t bytes, int64_t count) {
    if (bytes * count == 0)
        return;
    Tiler *tiler = sequence->tiler;
    const Cells *cells = sequence->cells;
    int64_t weight_bytes = gpnpu_type_bytes(sequence->layer->node->weights.type);
    int64_t state_bytes = gpnpu_type_bytes(sequence->layer->hidden.type);
    int loop = tiler_loop(tiler, count, 1, 1);
    Place row = place_after(place_at(sequence->constants),
                            cells->header_bytes + gate * cells->row_bytes + start);
    load_constants(sequence, group, place_at(sequence->chunk), place_moving(row, loop, bytes),
                   bytes);
    g_autoptr(Builder) builder = builder_new(tiler->machine, "row");
    cells_write_chunk(builder, cells, bytes, start > 0);
    hidden = place_after(hidden, start / weight_bytes * state_bytes);
    tiler_call(tiler, tiler_body(tiler, builder),
               (Place[]){place_moving(hidden, loop, bytes / weight_bytes * state_bytes),
                         place_at(sequence->chunk),
                         place_after(place_at(sequence->sums), (int64_t)gate * WORD_BYTES)});
    tiler_end(tiler, loop);
}

static void stream_rows(const Sequence *sequence, int64_t group, Place hidden) {
    int64_t row_bytes = sequence->cells->row_bytes, bytes = sequence->chunk_bytes;
    load_constants(sequence, group, place_at(sequence->units), place_at(sequence->constants),
                   sequence->cells->header_bytes);
    for (int gate = 0; gate < sequence->layer->gates; gate++) {
        stream_chunks(sequence, group, gate, hidden, 0, bytes, 1);
        stream_chunks(sequence, group, gate, hidden, bytes, bytes, row_bytes / bytes - 1);
        stream_chunks(sequence, group, gate, hidden, row_bytes / bytes * bytes, row_bytes % bytes,
                      1);
    }
}

/* Where an operand is in the step that `loop` is at. */
static Place in_time(const Sequence *sequence, const Operand *operand, int loop) {
    int64_t stride = operand->view.strides[0];
    if (!sequence->layer->node->recurrence.reverse)
        return place_moving(place_of(operand), loop, stride);
    return place_moving(place_after(place_of(operand), (sequence->layer->steps - 1) * stride), loop,
                        -stride);
}

static void step_group(const Sequence *sequence, int64_t group, const Body *step, int loop) {
    const Operand *gates = &sequence->call->inputs[INPUT_GATES], *output = &sequence->call->output;
    Transfer fed = element_transfer(ISA_ENGINE_LOAD, gates);
    transfer_add_axis(&fed, sequence->layer->gates, WORD_BYTES,
                      sequence->layer->units * gates->view.strides[2]);
    copy_operand(sequence, fed, group, sequence->gates, gates, in_time(sequence, gates, loop));
    Place hidden = place_moving(place_at(sequence->history), loop, sequence->hidden_bytes);
    Place units = place_at(sequence->units);
    if (sequence->holds_weights)
        units.offset += group * sequence->cells->unit_bytes;
    else
        stream_rows(sequence, group, hidden);
    tiler_call(sequence->tiler, step,
               (Place[]){sequence->holds_weights ? hidden : place_at(sequence->sums), units,
                         place_at(sequence->gates), state_of(sequence, group),
                         place_at(sequence->hidden), place_at(sequence->result),
                         place_at(sequence->tables_start)});
    store_hidden(sequence, group, place_after(hidden, sequence->hidden_bytes));
    copy_operand(sequence, element_transfer(ISA_ENGINE_STORE, output), group, sequence->result,
                 output, in_time(sequence, output, loop));
}

static void finish_group(const Sequence *sequence, int64_t group) {
    const Operand *output = &sequence->call->output;
    g_autoptr(Builder) builder = builder_new(sequence->tiler->machine, "last_state");
    cells_write_last_state(builder, sequence->cells);
    tiler_call(sequence->tiler, tiler_body(sequence->tiler, builder),
               (Place[]){state_of(sequence, group), place_at(sequence->result)});
    copy_operand(sequence, element_transfer(ISA_ENGINE_STORE, output), group, sequence->result,
                 output,
                 place_after(place_of(output), sequence->layer->steps * output->view.strides[0]));
}

static Reference unit_buffer(const Sequence *sequence, const char *name, int64_t bytes) {
    return tiler_lrm(sequence->tiler, name, bytes, (const int64_t[]){1, 1, sequence->pes});
}

/* Leaves room for second slots of what is copied in every step. */
static void place_weights(Sequence *sequence) {
    Tiler *tiler = sequence->tiler;
    const Cells *cells = sequence->cells;
    const int64_t gate_bytes = (int64_t)sequence->layer->gates * WORD_BYTES;
    int64_t spare_bytes = tiler->lrm_bytes - gate_bytes - 2L * WORD_BYTES;
    int64_t streamed_bytes = 2 * (cells->header_bytes + WORD_BYTES) + gate_bytes;
    sequence->tables.in_lrm = spare_bytes - tables_bytes(&sequence->tables) >= streamed_bytes;
    spare_bytes -= sequence->tables.in_lrm ? tables_bytes(&sequence->tables) : 0;
    sequence->holds_weights = sequence->groups * cells->unit_bytes <= spare_bytes &&
                              sequence->layer->units <= ISA_MAX_RUN;
    if (sequence->holds_weights) {
        sequence->units = unit_buffer(sequence, "weights", sequence->groups * cells->unit_bytes);
        for (int64_t group = 0; group < sequence->groups; group++)
            load_constants(sequence, group,
                           place_after(place_at(sequence->units), group * cells->unit_bytes),
                           place_at(sequence->constants), cells->unit_bytes);
        return;
    }
    int64_t words = CLAMP((spare_bytes - streamed_bytes) / 2, WORD_BYTES, ISA_MAX_RUN) / WORD_BYTES;
    sequence->chunk_bytes = MIN(words * WORD_BYTES, cells->row_bytes);
    sequence->units = unit_buffer(sequence, "scales", cells->header_bytes);
    sequence->chunk = unit_buffer(sequence, "streamed weights", sequence->chunk_bytes);
    sequence->sums = unit_buffer(sequence, "sums", gate_bytes);
}

static void allocate(Sequence *sequence, Reference *firsts) {
    Tiler *tiler = sequence->tiler;
    const RecurrentLayer *layer = sequence->layer;
    sequence->constants =
        tiler_constant(tiler, sequence->cells->units, layer->units * sequence->cells->unit_bytes);
    sequence->history = tiler_scratch(tiler, (layer->steps + 1) * sequence->hidden_bytes);
    sequence->gates = unit_buffer(sequence, "gates", (int64_t)layer->gates * WORD_BYTES);
    sequence->states = unit_buffer(sequence, "states", sequence->groups * WORD_BYTES);
    sequence->hidden = unit_buffer(sequence, "hidden state", WORD_BYTES);
    sequence->result = unit_buffer(sequence, "result", WORD_BYTES);
    for (int input = 1; input < sequence->call->input_count; input++)
        firsts[input - 1] = unit_buffer(sequence, "first state", WORD_BYTES);
    if (layer->uses_curve)
        sequence->tables =
            (TablePlace){{&layer->tanh.cells, &layer->tanh.pieces}, .count = CURVE_TABLES};
    place_weights(sequence);
    sequence->tables_start = tiler_tables(tiler, &sequence->tables);
}

static void tile_recurrent(Tiler *tiler, const KernelCall *call) {
    const Cells *cells = call->details;
    const RecurrentLayer *layer = &cells->layer;
    Sequence sequence = {tiler,
                         call,
                         cells,
                         layer,
                         .groups = divide_up(layer->units, gpnpu_machine_pes(tiler->machine)),
                         .hidden_bytes = layer->units * gpnpu_type_bytes(layer->hidden.type)};
    sequence.pes = divide_up(layer->units, sequence.groups);
    Reference firsts[STATE_INPUTS] = {0};
    allocate(&sequence, firsts);
    tiler->plan = plan_words(sequence.holds_weights ? "weight-stationary" : "streamed-weights",
                             "%" PRId64 " on %" PRId64 " PEs", sequence.groups, sequence.pes);
    g_autoptr(Builder) builder = builder_new(tiler->machine, "cell");
    cells_write_step(builder, cells, sequence.holds_weights, &sequence.tables);
    const Body *step = tiler_body(tiler, builder);

    sequence.batch_loop = tiler_loop(tiler, call->output.shape.extents[1], 1, 1);
    for (int64_t group = 0; group < sequence.groups; group++)
        start_group(&sequence, group, firsts);
    int time_loop = tiler_loop(tiler, layer->steps, 1, 1);
    for (int64_t group = 0; group < sequence.groups; group++)
        step_group(&sequence, group, step, time_loop);
    tiler_end(tiler, time_loop);
    for (int64_t group = 0; layer->node->recurrence.keeps_cell && group < sequence.groups; group++)
        finish_group(&sequence, group);
    tiler_end(tiler, sequence.batch_loop);
}

static Work recurrent_work(const KernelCall *call) {
    const RecurrentLayer *layer = &((const Cells *)call->details)->layer;
    int64_t gates = gpnpu_shape_elements(&call->inputs[INPUT_GATES].shape);
    int64_t macs = gates * layer->units;
    return (Work){macs,
                  macs * gpnpu_type_bytes(layer->hidden.type) *
                      gpnpu_type_bytes(layer->node->weights.type),
                  gates};
}

/* Only the batch can be cut. */
static void follow_batch(Operand *operand) {
    for (int axis = 0; axis < operand->shape.rank; axis++)
        operand->follows[axis] = axis == operand->shape.rank - 2 ? 0 : OPERAND_WHOLE;
}

KernelCall *recurrent_call(const Arithmetic *arithmetic, const Node *node) {
    static const Kernel kernel = {"recurrent", tile_recurrent, recurrent_work, cells_free};
    KernelCall *call = call_new(arithmetic, &kernel, &node, 1, node);
    const Cells *cells = call->details = cells_new(arithmetic, node);
    call->constant_bytes = cells->layer.units * cells->unit_bytes;
    call->box.shape = (GpnpuShape){1, {node->shape.extents[1]}};
    follow_batch(&call->output);
    follow_batch(call_add_input(call, node->inputs[0], 0));
    for (int input = FIRST_STATE_INPUT; input < FIRST_STATE_INPUT + STATE_INPUTS; input++)
        if (cells_load_state(cells, input))
            follow_batch(call_add_input(call, node->inputs[input], 0));
    return call;
}
