/* The code that computes one block in every PE.
 *
 * Its heart is a *batch* of outputs. For each position of the pool, it runs their dot products and
 * keeps the greatest; then it combines their members and requantises them straight into LRM. So
 * nothing is requantised that a maximum would throw away. */
#include "compiler/kernels/product/product.h"

typedef struct {
    Builder *builder;
    const Problem *problem;
    const Layer *layer;
    Spread spread;
    const Block *block;

    /* x registers that walk through the block. */
    int input, weights, records, output, sums;
    int32_t output_step;

    /* v registers. */
    int best, fresh, held;

    /* Where the bus has got to from the register that it last sought by, if that is known. */
    bool bus_known;
    int64_t bus_offset;
} Writer;

typedef struct {
    int64_t groups, channels;
    const Dots *dots;
} Batch;

static int64_t distance(const Writer *writer, int axis, int64_t pixels) {
    return patch_distance(writer->problem, writer->layer, writer->spread, writer->block, axis,
                          pixels * writer->layer->stride[axis]);
}

static void seek(Writer *writer, int base, int64_t offset, int64_t bytes) {
    if (!writer->bus_known || writer->bus_offset != offset)
        builder_seek(writer->builder, base, offset);
    writer->bus_known = true;
    writer->bus_offset = offset + bytes;
}

/* Where a dot product's operands start, from the `input` and `weights` registers. */
typedef struct {
    int64_t input, weights;
    GpnpuType input_type;
} Operands;

static IsaInstruction mac_of(Writer *writer, const Run *run, const Operands *operands) {
    GpnpuType weight_type = writer->layer->weight_type;
    int64_t input = operands->input + run->input_offset;
    int64_t weights = operands->weights + run->weight_offset;
    IsaInstruction mac = {.a = isa_lrm(operands->input_type, writer->input, (int32_t)input),
                          .b = isa_bus(weight_type),
                          .count = (int32_t)run->length};
    if (writer->spread == SPREAD_CHANNELS) {
        seek(writer, writer->input, input, run->length * gpnpu_type_bytes(operands->input_type));
        mac.a = isa_lrm(weight_type, writer->weights, (int32_t)weights);
        mac.b = isa_bus(operands->input_type);
    } else if (writer->spread == SPREAD_BOTH) {
        mac.b = isa_v(writer->held + (int)(weights / WORD_BYTES));
        mac.b.type = (uint8_t)weight_type;
    }
    return mac;
}

/* Weights that are not constant lie as the tensor has them, in rows of all the layer's taps. */
static void emit_variable_dot(Writer *writer, int sum, const Dot *dot, const Operands *operands) {
    const Layer *layer = writer->layer;
    const Block *block = writer->block;
    int bytes = gpnpu_type_bytes(layer->weight_type);
    for (guint index = 0; index < dot->runs->len; index++) {
        Run run = g_array_index(dot->runs, Run, index);
        while (run.length > 0) {
            int64_t first = run.weight_offset / bytes, tap = first / block->depth;
            int64_t whole_tap =
                tap / block->taps[COLUMNS] * layer->taps[COLUMNS] + tap % block->taps[COLUMNS];
            Run part = run;
            if (block->resumes || block->suspends)
                part.length = MIN(run.length, block->depth - first % block->depth);
            seek(writer, writer->weights,
                 operands->weights + (whole_tap * layer->depth + first % block->depth) * bytes,
                 part.length * bytes);
            IsaInstruction mac = mac_of(writer, &part, operands);
            mac.opcode = first > 0 || block->resumes ? ISA_VMAC : ISA_VDOT;
            mac.d = isa_v(sum);
            builder_emit(writer->builder, mac);
            run = (Run){run.input_offset + part.length * layer->input_bytes,
                        run.weight_offset + part.length * bytes, run.length - part.length};
        }
    }
}

static void emit_dot(Writer *writer, int sum, const Dot *dot, const Operands *operands) {
    if (!writer->layer->constant) {
        emit_variable_dot(writer, sum, dot, operands);
        return;
    }
    for (guint index = 0; index < dot->runs->len; index++) {
        IsaInstruction mac = mac_of(writer, &g_array_index(dot->runs, Run, index), operands);
        mac.opcode = index > 0 || writer->block->resumes ? ISA_VMAC : ISA_VDOT;
        mac.d = isa_v(sum);
        builder_emit(writer->builder, mac);
    }
}

/* Sum s of output o is in register `first` + o * layer_sums + s. */
static void emit_dots(Writer *writer, const Batch *batch, int first, int64_t pixel_offset) {
    const Layer *layer = writer->layer;
    int64_t group_pitch = patch_pitches(layer, writer->block).group;
    for (int64_t output = 0; output < batch->groups * batch->channels; output++) {
        int64_t weights = writer->spread == SPREAD_PIXELS
                              ? output * writer->problem->weights.channel
                              : layer_record_count(layer) * (int64_t)sizeof(IsaRequantiser);
        for (int member = 0; member < layer->members; member++) {
            const Dot *dot = &batch->dots->members[member];
            for (int digit = 0; digit < layer->digits; digit++) {
                Operands operands = {pixel_offset + output / batch->channels * group_pitch +
                                         digit * layer->input_bytes / layer->digits,
                                     weights, layer_input_type(layer, digit)};
                emit_dot(writer, first++, dot, &operands);
            }
            weights += dot->bytes;
        }
    }
}

/* Moves `count` whole registers from or to LRM at x[base]. */
static void move_registers(Writer *writer, IsaOpcode opcode, int first, int count, int base) {
    for (int done = 0; done < count; done += RECORD_WORDS) {
        IsaOperand memory = isa_lrm(GPNPU_I32, base, done * WORD_BYTES);
        IsaInstruction move = {.opcode = opcode, .count = MIN(count - done, RECORD_WORDS)};
        move.d = opcode == ISA_VLOAD ? isa_v(first + done) : memory;
        *(opcode == ISA_VLOAD ? &move.b : &move.a) =
            opcode == ISA_VLOAD ? memory : isa_v(first + done);
        builder_emit(writer->builder, move);
    }
}

static void combine(Writer *writer, IsaOpcode opcode, int target, int source) {
    builder_operate(writer->builder, opcode, isa_v(target), isa_v(target), isa_v(source));
}

/* Joins the sums of an input's digits in the first of them, as the whole sum over 2^16. */
static void join_digits(Writer *writer, int sum) {
    int digits = writer->layer->digits, bits = 32 / digits;
    for (int digit = 1; digit < digits; digit++) {
        int excess_bits = digit * bits - 16;
        int shifted = excess_bits > 0 ? sum + digit : sum;
        builder_operate(writer->builder, excess_bits > 0 ? ISA_VSLL : ISA_VSRA, isa_v(shifted),
                        isa_v(shifted), isa_immediate(excess_bits > 0 ? excess_bits : bits));
        combine(writer, ISA_VADD, sum, sum + digit);
    }
}

/* Leaves each member's whole sum in the first of its registers, and the greatest so far in best. */
static void keep_greatest(Writer *writer, int first, int count) {
    for (int sum = first; sum < first + count; sum += writer->layer->digits) {
        join_digits(writer, sum);
        if (first != writer->best)
            combine(writer, ISA_VMAX, writer->best + sum - first, sum);
    }
}

static void emit_pool(Writer *writer, const Batch *batch) {
    const Layer *layer = writer->layer;
    int count = (int)(batch->groups * batch->channels) * layer_sums(layer);
    int64_t positions = layer->pool[ROWS] * layer->pool[COLUMNS];
    for (int64_t position = 0; position < positions; position++) {
        int first = position == 0 ? writer->best : writer->fresh;
        if (writer->block->resumes)
            move_registers(writer, ISA_VLOAD, first, count, writer->sums);
        emit_dots(writer, batch, first,
                  distance(writer, ROWS, position / layer->pool[COLUMNS]) +
                      distance(writer, COLUMNS, position % layer->pool[COLUMNS]));
        /* The restart for the next position hides behind the maxima of this one. */
        if (writer->spread == SPREAD_PIXELS && position + 1 < positions)
            builder_seek(writer->builder, writer->weights, 0);
        if (writer->block->suspends)
            move_registers(writer, ISA_VSTORE, first, count, writer->sums);
        else
            keep_greatest(writer, first, count);
        if (writer->block->resumes || writer->block->suspends)
            builder_add(writer->builder, writer->sums, writer->sums, (int64_t)count * WORD_BYTES);
    }
}

static IsaOperand record_operand(const Writer *writer, int record) {
    if (writer->spread == SPREAD_PIXELS)
        return isa_bus(GPNPU_I32);
    return isa_v(writer->held + record * RECORD_WORDS);
}

static void emit_outputs(Writer *writer, const Batch *batch) {
    const Layer *layer = writer->layer;
    const int pitch = layer_sums(layer), last = layer_record_count(layer) - 1;
    const int end = writer->best + (int)(batch->groups * batch->channels) * pitch;
    bool squares = layer->node->product.combination == COMBINE_SQUARES;
    for (int record = 0; record < last; record++) {
        int member = squares ? record : record + 1;
        for (int sum = writer->best + member * layer->digits; sum < end; sum += pitch)
            builder_operate(writer->builder, ISA_VRQ_WIDE, isa_v(sum), isa_v(sum),
                            record_operand(writer, record));
    }
    for (int sum = writer->best; squares && sum < end; sum += layer->digits)
        builder_emit(writer->builder,
                     (IsaInstruction){.opcode = ISA_VFMUL,
                                      .d = isa_v(sum),
                                      .a = isa_v(sum),
                                      .b = isa_v(sum),
                                      .shift = (uint8_t)layer_square_shift(layer)});
    for (int member = 1; member < layer->members; member++) {
        for (int sum = writer->best; sum < end; sum += pitch)
            combine(writer, squares ? ISA_VADD : ISA_VMAX, sum, sum + member * layer->digits);
    }
    IsaOperand output =
        isa_lrm_advancing(layer->node->format.type, writer->output, writer->output_step);
    for (int sum = writer->best; sum < end; sum += pitch)
        builder_operate(writer->builder, ISA_VRQ, output, isa_v(sum), record_operand(writer, last));
}

static int64_t stream_bytes(const Writer *writer, const Batch *batch) {
    const Layer *layer = writer->layer;
    int64_t records = writer->block->suspends ? 0 : layer_record_count(layer);
    return batch->groups * batch->channels *
           (batch->dots->bytes * layer->digits + records * (int64_t)sizeof(IsaRequantiser));
}

/* Returns how far it reads the stream of constants. */
static int64_t emit_streamed_batch(Writer *writer, const Batch *batch) {
    Builder *builder = writer->builder;
    const Layer *layer = writer->layer;
    writer->bus_known = false;
    emit_pool(writer, batch);
    if (!layer->constant) {
        builder_seek(builder, writer->records, 0);
        builder_add(builder, writer->records, writer->records,
                    batch->channels * (int64_t)sizeof(IsaRequantiser));
        builder_add(builder, writer->weights, writer->weights,
                    batch->channels * writer->problem->weights.channel);
    } else if (layer->pool[ROWS] * layer->pool[COLUMNS] > 1) {
        builder_add(builder, writer->weights, writer->weights, stream_bytes(writer, batch));
    }
    if (!writer->block->suspends)
        emit_outputs(writer, batch);
    return stream_bytes(writer, batch);
}

static int64_t emit_banded_channels(Writer *writer) {
    int64_t bytes = 0;
    for (int64_t channel = 0; channel < writer->block->channels; channel++) {
        g_auto(Dots) dots =
            dots_new(writer->problem, writer->layer, SPREAD_PIXELS, writer->block, channel);
        bytes += emit_streamed_batch(writer, &(Batch){1, 1, &dots});
    }
    return bytes;
}

static int64_t emit_channels(Writer *writer, const Unrolling *unrolling, int64_t groups) {
    if (unrolling->banded)
        return emit_banded_channels(writer);
    g_auto(Dots) dots =
        dots_new(writer->problem, writer->layer, SPREAD_PIXELS, writer->block, ANY_CHANNEL);
    int64_t channels = writer->block->channels, size = MIN(unrolling->batch, channels);
    builder_loop(writer->builder, channels / size);
    int64_t bytes = channels / size * emit_streamed_batch(writer, &(Batch){groups, size, &dots});
    builder_end(writer->builder);
    if (channels % size)
        bytes += emit_streamed_batch(writer, &(Batch){groups, channels % size, &dots});
    return bytes;
}

/* Opens the loops over the tile's pixels. */
static void begin_pixels(Writer *writer) {
    builder_loop(writer->builder, writer->block->tile[ROWS]);
    if (writer->spread == SPREAD_CHANNELS)
        builder_seek(writer->builder, writer->input, writer->bus_offset);
    builder_loop(writer->builder, writer->block->tile[COLUMNS]);
}

static int64_t pixel_step(const Writer *writer, int axis) {
    return writer->block->tile[axis] > 1 ? distance(writer, axis, writer->layer->pool[axis]) : 0;
}

/* Closes them. Their body has moved `input` on by a pixel_step. */
static void end_pixels(Writer *writer) {
    builder_end(writer->builder);
    if (writer->block->tile[ROWS] > 1)
        builder_add(writer->builder, writer->input, writer->input,
                    pixel_step(writer, ROWS) -
                        writer->block->tile[COLUMNS] * pixel_step(writer, COLUMNS));
    builder_end(writer->builder);
}

/* Returns the length of the layer's stream, which starts at x[bus] + `start`. */
static int64_t emit_streamed_layer(Writer *writer, const Unrolling *unrolling,
                                   const Arguments *arguments, int64_t start) {
    Builder *builder = writer->builder;
    const Layer *layer = writer->layer;
    const Block *block = writer->block;
    begin_pixels(writer);
    if (layer->constant)
        builder_seek(builder, arguments->bus, start);
    else
        builder_add(builder, writer->records, arguments->records, 0);
    if (!layer->constant || layer->pool[ROWS] * layer->pool[COLUMNS] > 1)
        builder_add(builder, writer->weights, arguments->bus, start);
    int64_t groups = batch_groups(block, unrolling), turns = block->groups / groups;
    int64_t turn_bytes = groups < block->groups ? groups * patch_pitches(layer, block).group : 0;
    builder_loop(builder, turns);
    int64_t bytes = turns * emit_channels(writer, unrolling, groups);
    builder_add(builder, writer->input, writer->input, turn_bytes);
    builder_end(builder);
    if (block->groups % groups)
        bytes += emit_channels(writer, unrolling, block->groups % groups);
    if (block->tile[ROWS] * block->tile[COLUMNS] > 1)
        builder_add(builder, writer->input, writer->input,
                    pixel_step(writer, COLUMNS) - turns * turn_bytes);
    end_pixels(writer);
    return bytes;
}

/* All the tile's pixels, for the channel whose weights are at x[weights]. */
static void emit_resident_channel(Writer *writer, const Dots *dots, int held_count) {
    Builder *builder = writer->builder;
    const Batch batch = {1, 1, dots};
    int64_t first_offset = g_array_index(dots->members[0].runs, Run, 0).input_offset;
    move_registers(writer, ISA_VLOAD, writer->held, held_count, writer->weights);
    writer->bus_known = true;
    writer->bus_offset = first_offset;
    begin_pixels(writer);
    emit_pool(writer, &batch);
    builder_add(builder, writer->input, writer->input, pixel_step(writer, COLUMNS));
    /* The restart for the next pixel hides behind the last of this one. */
    if (writer->spread == SPREAD_CHANNELS && writer->block->tile[COLUMNS] > 1)
        builder_seek(builder, writer->input, first_offset);
    emit_outputs(writer, &batch);
    end_pixels(writer);
}

static void emit_resident_layer(Writer *writer, const Arguments *arguments) {
    Builder *builder = writer->builder;
    const Layer *layer = writer->layer;
    const Block *block = writer->block;
    g_auto(Dots) dots = dots_new(writer->problem, layer, writer->spread, block, ANY_CHANNEL);
    int held_count = layer_record_count(layer) * RECORD_WORDS +
                     (writer->spread == SPREAD_BOTH ? (int)dots.bytes / WORD_BYTES : 0);
    writer->held = builder_take_v(builder, held_count);
    writer->output_step *= (int32_t)(block->groups * block->channels);
    int group_input = writer->sums, channel_output = writer->records;
    builder_add(builder, group_input, writer->input, 0);
    builder_add(builder, channel_output, writer->output, 0);
    builder_add(builder, writer->weights, arguments->weights, 0);

    builder_loop(builder, block->groups);
    builder_loop(builder, block->channels);
    emit_resident_channel(writer, &dots, held_count);
    builder_add(builder, writer->weights, writer->weights, resident_channel_bytes(layer, &dots));
    builder_add(builder, channel_output, channel_output, layer->output_bytes);
    builder_add(builder, writer->output, channel_output, 0);
    builder_add(builder, writer->input, group_input, 0);
    builder_end(builder);
    if (block->groups > 1) {
        builder_add(builder, group_input, group_input, patch_pitches(layer, block).group);
        builder_add(builder, writer->input, group_input, 0);
    }
    builder_end(builder);
}

static void begin_layer(Writer *writer, int index, int64_t batch, const Arguments *arguments) {
    Builder *builder = writer->builder;
    const Layer *layer = writer->layer;
    int count = (int)batch * layer_sums(layer);
    writer->best = builder_take_v(builder, count);
    if (layer->pool[ROWS] * layer->pool[COLUMNS] > 1)
        writer->fresh = builder_take_v(builder, count);
    writer->output_step = layer->output_bytes;
    if (index > 0)
        builder_add(builder, writer->input, 0, arguments->between[index - 1]);
    else
        builder_add(builder, writer->input,
                    writer->spread == SPREAD_CHANNELS ? arguments->bus : arguments->patch, 0);
    if (index + 1 < writer->problem->layer_count)
        builder_add(builder, writer->output, 0, arguments->between[index]);
    else
        builder_add(builder, writer->output, arguments->output, 0);
    if (writer->block->resumes || writer->block->suspends)
        builder_add(builder, writer->sums, 0, arguments->sums);
    /* A lone layer's bounds are set once, before its rounds. */
    if (writer->problem->layer_count > 1)
        emit_bounds(builder, layer);
}

void emit_bounds(Builder *builder, const Layer *layer) {
    const Node *node = layer->node;
    builder_bounds(builder, gpnpu_format_encode(&node->format, node->product.low),
                   gpnpu_format_encode(&node->format, node->product.high));
}

void emit_block(Builder *builder, const Problem *problem, const Plan *plan, const Block *block,
                const Arguments *arguments) {
    uint32_t taken_x = builder->taken_x, taken_v = builder->taken_v;
    Writer writer = {.builder = builder, .problem = problem, .spread = plan->spread};
    int *walkers[] = {&writer.input, &writer.weights, &writer.records, &writer.output,
                      &writer.sums};
    for (size_t walker = 0; walker < G_N_ELEMENTS(walkers); walker++)
        *walkers[walker] = builder_take_x(builder);
    int64_t streamed_bytes = 0;
    for (int index = 0; index < problem->layer_count; index++) {
        const Block own = layer_block(problem, index, block);
        const Unrolling *unrolling = &plan->unrolling[index];
        writer.layer = &problem->layers[index];
        writer.block = &own;
        begin_layer(&writer, index, plan->spread == SPREAD_PIXELS ? unrolling->batch : 1,
                    arguments);
        if (plan->spread == SPREAD_PIXELS)
            streamed_bytes += emit_streamed_layer(&writer, unrolling, arguments, streamed_bytes);
        else
            emit_resident_layer(&writer, arguments);
        builder->taken_v = taken_v;
    }
    builder->taken_x = taken_x;
}
