/* The code that computes one block in every PE: the loops over its pixels, groups and channels,
 * with batch.c's code inside. Where weights come over the bus, the pixels are outermost and every
 * one reads the whole stream. Where they are in LRM, the channels are, and each is loaded once. */
#include "compiler/kernels/product/batch.h"

static int64_t stream_bytes(const Writer *writer, const Batch *batch) {
    const Layer *layer = writer->layer;
    int64_t records = writer->block->suspends ? 0 : layer_record_count(layer);
    return batch->groups * batch->channels *
           (batch->dots->bytes * layer->epilogue.digits +
            records * (int64_t)sizeof(IsaRequantiser));
}

/* Returns how far it reads the stream of constants. */
static int64_t emit_streamed_batch(Writer *writer, const Batch *batch) {
    Builder *builder = writer->builder;
    const Layer *layer = writer->layer;
    writer->bus_known = false;
    batch_emit_sums(writer, batch);
    if (!layer->constant) {
        builder_seek(builder, writer->records, 0);
        builder_add(builder, writer->records, writer->records,
                    batch->channels * layer_record_count(layer) * (int64_t)sizeof(IsaRequantiser));
        builder_add(builder, writer->weights, writer->weights,
                    batch->channels * writer->problem->weights.channel);
    } else if (layer_positions(layer) > 1) {
        builder_add(builder, writer->weights, writer->weights, stream_bytes(writer, batch));
    }
    if (!writer->block->suspends)
        batch_emit_outputs(writer, batch);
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
    return writer->block->tile[axis] > 1 ? input_distance(writer, axis, writer->layer->pool[axis])
                                         : 0;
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
    if (!layer->constant || layer_positions(layer) > 1)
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
    batch_emit_sums(writer, &batch);
    builder_add(builder, writer->input, writer->input, pixel_step(writer, COLUMNS));
    /* The restart for the next pixel hides behind the last of this one. */
    if (writer->spread == SPREAD_CHANNELS && writer->block->tile[COLUMNS] > 1)
        builder_seek(builder, writer->input, first_offset);
    batch_emit_outputs(writer, &batch);
    end_pixels(writer);
}

static void emit_resident_layer(Writer *writer, const Arguments *arguments) {
    Builder *builder = writer->builder;
    const Layer *layer = writer->layer;
    const Block *block = writer->block;
    g_auto(Dots) dots = dots_new(writer->problem, layer, writer->spread, block, ANY_CHANNEL);
    int held_count = resident_channel_registers(layer, writer->spread, &dots);
    writer->held = builder_take_v(builder, held_count);
    writer->output_step *= (int32_t)(block->groups * block->channels);
    /* These two registers have no other use here. */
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
    if (layer_positions(layer) > 1)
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
    builder_bounds(builder, layer->epilogue.rounding.low, layer->epilogue.rounding.high);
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
