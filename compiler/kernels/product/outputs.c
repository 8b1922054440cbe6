/* For each position of the pool, a batch runs its dot products and keeps the greatest. Then it
 * combines their members, requantises them, and runs the epilogue. So nothing is requantised that a
 * maximum would throw away. */
#include "compiler/kernels/product/outputs.h"

enum { MOST_SUMS = 32 };

typedef struct {
    int64_t count, first_channel;
    int axis;
    Value sums[MOST_SUMS];  /* sum s of output o is at o * layer_sums + s */
    int64_t streamed_bytes; /* of constant weights, at one position of the pool */
} Batch;

void writer_seek(Writer *writer, const Cursor *cursor, int64_t offset, int64_t bytes) {
    offset += cursor->lag_bytes;
    if (writer->bus_cursor != cursor || writer->bus_offset != offset)
        builder_seek(writer->builder, cursor->pointer, offset);
    writer->bus_cursor = cursor;
    writer->bus_offset = offset + bytes;
}

static int64_t output_offset(const Writer *writer, const Batch *batch, int argument,
                             int64_t output) {
    return output * writer->pitches[argument].bytes[batch->axis];
}

static IsaOperand element_of(const Writer *writer, const Batch *batch, int argument, int64_t output,
                             GpnpuType type) {
    return cursor_at(&writer->cursors[argument], type,
                     output_offset(writer, batch, argument, output));
}

/* Where a dot product's operands start, from their cursors. */
typedef struct {
    int64_t input, weights;
    GpnpuType input_type;
} Operands;

static Value multiply_run(Writer *writer, Value sum, const Run *run, const Operands *operands) {
    const Cursor *inputs = &writer->cursors[ARGUMENT_INPUT];
    int64_t input = operands->input + run->input_offset;
    int64_t weights = operands->weights + run->weight_offset;
    Factor factor = {.type = writer->layer->requantising.weight_type};
    IsaOperand local = cursor_at(inputs, operands->input_type, input);
    if (writer->tile->dataflow == DATAFLOW_WEIGHT_STATIONARY) {
        if (!writer->bus_runs_on)
            writer_seek(writer, inputs, input,
                        run->length * gpnpu_type_bytes(operands->input_type));
        weights += (int64_t)tile_requantiser_words(writer->tile) * WORD_BYTES;
        local = cursor_at(&writer->cursors[ARGUMENT_WEIGHTS], factor.type, weights);
        factor.type = operands->input_type;
    } else if (writer->tile->dataflow == DATAFLOW_LOCAL) {
        factor.registers = value_part(writer->weights, (int)(weights / WORD_BYTES));
    }
    return builder_dot(writer->builder, sum, local, factor, (int)run->length);
}

/* Weights that are not constant lie as the tensor has them, in rows of all the layer's taps. */
static Value multiply_variable_run(Writer *writer, Value sum, Run run, const Operands *operands) {
    const Layer *layer = writer->layer;
    const Block *block = &writer->tile->block;
    int bytes = gpnpu_type_bytes(layer->requantising.weight_type);
    while (run.length > 0) {
        int64_t first = run.weight_offset / bytes, tap = first / block->depth;
        int64_t whole_tap =
            tap / block->taps[COLUMNS] * layer->taps[COLUMNS] + tap % block->taps[COLUMNS];
        Run part = run;
        if (block->resumes || block->suspends)
            part.length = MIN(run.length, block->depth - first % block->depth);
        writer_seek(writer, &writer->cursors[ARGUMENT_WEIGHTS],
                    operands->weights + (whole_tap * layer->depth + first % block->depth) * bytes,
                    part.length * bytes);
        sum = multiply_run(writer, sum, &part, operands);
        run = (Run){run.input_offset + part.length * layer->input_bytes,
                    run.weight_offset + part.length * bytes, run.length - part.length};
    }
    return sum;
}

static Value multiply_dot(Writer *writer, Value sum, const Dot *dot, const Operands *operands) {
    for (guint index = 0; index < dot->runs->len; index++) {
        const Run *run = &g_array_index(dot->runs, Run, index);
        sum = writer->layer->constant ? multiply_run(writer, sum, run, operands)
                                      : multiply_variable_run(writer, sum, *run, operands);
    }
    return sum;
}

static void multiply_output(Writer *writer, Batch *batch, int64_t output, int64_t pixel_offset,
                            Value *sums) {
    const Layer *layer = writer->layer;
    const Epilogue *requantising = &layer->requantising;
    g_auto(Dots) banded =
        writer->tile->banded ? dots_new(writer->tile, batch->first_channel + output) : (Dots){0};
    const Dots *dots = writer->tile->banded ? &banded : &writer->dots;
    Operands operands = {.weights = output_offset(writer, batch, ARGUMENT_WEIGHTS, output)};
    for (int member = 0; member < requantising->members; member++) {
        for (int digit = 0; digit < requantising->digits; digit++, sums++) {
            operands.input = pixel_offset + output_offset(writer, batch, ARGUMENT_INPUT, output) +
                             digit * layer->input_bytes / requantising->digits *
                                 (layer->has_planes ? layer->depth : 1);
            operands.input_type = epilogue_digit_type(requantising, digit);
            *sums = multiply_dot(writer, *sums, &dots->members[member], &operands);
        }
        operands.weights += dots->members[member].bytes;
    }
    batch->streamed_bytes += dots->bytes * requantising->digits;
}

static IsaOperand waiting_sum(const Writer *writer, const Batch *batch, int64_t position,
                              int index) {
    const int sums = layer_sums(writer->layer);
    IsaOperand place = element_of(writer, batch, ARGUMENT_SUMS, index / sums, GPNPU_I32);
    place.value += (int32_t)(position * sums + index % sums) * WORD_BYTES;
    return place;
}

/* Joins the sums of an input's digits in the first of them, less DIGITS_DROPPED_BITS. */
static void join_digits(Writer *writer, const Value *sums) {
    const Epilogue *requantising = &writer->layer->requantising;
    for (int digit = 1; digit < requantising->digits; digit++) {
        int shift = epilogue_digit_shift(requantising, digit);
        builder_update(writer->builder, sums[shift > 0 ? digit : 0],
                       shift > 0 ? ISA_VSLL : ISA_VSRA, value_constant(ABS(shift)));
        builder_update(writer->builder, sums[0], ISA_VADD, sums[digit]);
    }
}

static void multiply_position(Writer *writer, Batch *batch, int64_t position, Value *sums) {
    const Tile *tile = writer->tile;
    const Layer *layer = writer->layer;
    for (int index = 0; index < batch->count * layer_sums(layer); index++) {
        sums[index] = tile->block.resumes ? builder_registers(writer->builder, 1) : (Value){0};
        if (tile->block.resumes)
            builder_load(writer->builder, sums[index], waiting_sum(writer, batch, position, index),
                         1);
    }
    int64_t pixel_offset =
        tile_distance(tile, ROWS, position / layer->pool[COLUMNS] * layer->stride[ROWS]) +
        tile_distance(tile, COLUMNS, position % layer->pool[COLUMNS] * layer->stride[COLUMNS]);
    batch->streamed_bytes = 0;
    for (int64_t output = 0; output < batch->count; output++)
        multiply_output(writer, batch, output, pixel_offset, sums + output * layer_sums(layer));
}

/* Leaves each member's greatest whole sum in the first of its values or, where the block suspends,
 * all sums in LRM. */
static void multiply_batch(Writer *writer, Batch *batch) {
    const Layer *layer = writer->layer;
    const int count = (int)batch->count * layer_sums(layer);
    const Cursor *weights = &writer->cursors[ARGUMENT_WEIGHTS];
    for (int64_t position = 0; position < layer_positions(layer); position++) {
        Value fresh[MOST_SUMS], *sums = position == 0 ? batch->sums : fresh;
        multiply_position(writer, batch, position, sums);
        /* The restart for the next position hides behind the maxima of this one. */
        if (tile_rewinds_bus(writer->tile) && position + 1 < layer_positions(layer))
            builder_seek(writer->builder, weights->pointer, weights->lag_bytes);
        for (int index = 0; writer->tile->block.suspends && index < count; index++)
            builder_write(writer->builder, waiting_sum(writer, batch, position, index),
                          sums[index]);
        for (int index = 0; !writer->tile->block.suspends && index < count;
             index += layer->requantising.digits) {
            join_digits(writer, &sums[index]);
            if (position > 0)
                builder_update(writer->builder, batch->sums[index], ISA_VMAX, sums[index]);
        }
    }
}

static Value requantise(Writer *writer, Value sum, int which, IsaRounding rounding, Watch watch,
                        const IsaOperand *target) {
    const Value *by = writer->requantisers[which].id ? &writer->requantisers[which] : NULL;
    return builder_requantise(writer->builder, sum, by, rounding, watch, target);
}

/* Leaves each output's members as one, in the first of its values. Requantisers come kind by kind.
 */
static void combine_members(Writer *writer, Batch *batch) {
    const IsaRounding wide = {INT32_MIN, INT32_MAX, false};
    const Epilogue *requantising = &writer->layer->requantising;
    const int pitch = layer_sums(writer->layer), end = (int)batch->count * pitch;
    Alu *alu = builder_alu(writer->builder);
    Value *sums = batch->sums;
    for (int member = requantising->first_prepared; member < requantising->members; member++)
        for (int sum = member * requantising->digits; sum < end; sum += pitch)
            sums[sum] = requantise(writer, sums[sum], member - requantising->first_prepared, wide,
                                   requantising->member_watch, NULL);
    for (int sum = 0; requantising->squares && sum < end; sum += requantising->digits)
        sums[sum] = alu_shifted(alu, ISA_VFMUL, sums[sum], sums[sum], requantising->square_shift);
    for (int member = 1; member < requantising->members; member++)
        for (int sum = 0; sum < end; sum += pitch)
            sums[sum] = alu_binary(alu, requantising->squares ? ISA_VADD : ISA_VMAX, sums[sum],
                                   sums[sum + member * requantising->digits]);
    for (int sum = 0; requantising->settles_ties && sum < end; sum += pitch)
        sums[sum] = requantise(writer, sums[sum], requantising->requantiser_count - 2, wide,
                               UNWATCHED, NULL);
}

static Value run_epilogue(Writer *writer, const Batch *batch, int64_t output, Value own) {
    const Layer *layer = writer->layer;
    Value leaves[TREE_MAX_LEAVES];
    leaves[layer->own_leaf] = own;
    for (int side = 0; side < layer->side_count; side++)
        leaves[side + (side >= layer->own_leaf)] =
            builder_read(writer->builder, element_of(writer, batch, ARGUMENT_SIDES + side, output,
                                                     layer_side_type(layer, side)));
    return recipe_word(writer->builder, &layer->epilogue, leaves);
}

static void finish_batch(Writer *writer, Batch *batch) {
    const Layer *layer = writer->layer;
    const Epilogue *requantising = &layer->requantising;
    const bool has_epilogue = layer->epilogue.elementwise;
    IsaOperand targets[MOST_SUMS];
    Value results[MOST_SUMS];
    combine_members(writer, batch);
    builder_release_bounds(writer->builder);
    for (int64_t output = 0; output < batch->count; output++) {
        targets[output] =
            element_of(writer, batch, ARGUMENT_OUTPUT, output, layer_output_type(layer));
        results[output] = requantise(writer, batch->sums[output * layer_sums(layer)],
                                     requantising->requantiser_count - 1, requantising->rounding,
                                     requantising->watch, has_epilogue ? NULL : &targets[output]);
    }
    builder_release_bounds(writer->builder);
    for (int64_t output = 0; has_epilogue && output < batch->count; output++)
        results[output] = run_epilogue(writer, batch, output, results[output]);
    for (int64_t output = 0; has_epilogue && output < batch->count; output++)
        builder_write(writer->builder, targets[output], results[output]);
}

void writer_batch(Writer *writer, int64_t count, int64_t first_channel) {
    const Tile *tile = writer->tile;
    Batch batch = {.count = count, .first_channel = first_channel, .axis = tile_batch_axis(tile)};
    g_assert(count * layer_sums(writer->layer) <= MOST_SUMS);
    multiply_batch(writer, &batch);
    int64_t requantiser_bytes = count * tile_requantiser_words(tile) * WORD_BYTES;
    if (tile_has_argument(tile, ARGUMENT_REQUANTISERS)) {
        writer_seek(writer, &writer->cursors[ARGUMENT_REQUANTISERS], 0, requantiser_bytes);
        writer->cursors[ARGUMENT_REQUANTISERS].lag_bytes += requantiser_bytes;
    } else if (tile_rewinds_bus(tile)) {
        writer->cursors[ARGUMENT_WEIGHTS].lag_bytes += batch.streamed_bytes + requantiser_bytes;
    }
    if (!tile->block.suspends)
        finish_batch(writer, &batch);
}
