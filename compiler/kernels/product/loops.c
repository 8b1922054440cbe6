/* The loops over a block's pixels, groups and channels. Where weights come over the bus, the pixels
 * are outermost and every one reads the whole stream. Where they are in LRM, the channels are, and
 * each is loaded into registers once. */
#include "compiler/kernels/product/outputs.h"

#include "isa/integer.h"

#include <string.h>

bool tile_has_argument(const Tile *tile, int argument) {
    const Layer *layer = tile->layer;
    switch (argument) {
    case ARGUMENT_INPUT:
    case ARGUMENT_WEIGHTS: return true;
    case ARGUMENT_REQUANTISERS: return !layer->constant && tile_requantiser_words(tile) > 0;
    case ARGUMENT_SUMS: return tile->block.resumes || tile->block.suspends;
    case ARGUMENT_OUTPUT: return !tile->block.suspends;
    case ARGUMENT_TABLES: return !tile->block.suspends && layer->epilogue.tables.count > 0;
    default: return !tile->block.suspends && argument - ARGUMENT_SIDES < layer->side_count;
    }
}

static Pitches input_pitches(const Tile *tile) {
    const Layer *layer = tile->layer;
    Pitches pitches = {.bytes[GROUPS] = tile->input.bytes[GROUPS]};
    for (int axis = 0; axis < IMAGE_AXES; axis++)
        pitches.bytes[axis] = tile_distance(tile, axis, layer->pool[axis] * layer->stride[axis]);
    return pitches;
}

/* What the dot products of the block's first output read. */
static Span input_span(const Writer *writer) {
    const Tile *tile = writer->tile;
    const Layer *layer = writer->layer;
    Span span = {0, tile->block.depth * layer->input_bytes};
    for (int axis = 0; axis < IMAGE_AXES; axis++) {
        int64_t reaches[] = {
            tile_distance(tile, axis, (layer->pool[axis] - 1) * layer->stride[axis]),
            tile_distance(tile, axis, (tile->block.taps[axis] - 1) * layer->dilation[axis])};
        for (size_t index = 0; index < G_N_ELEMENTS(reaches); index++)
            *(reaches[index] < 0 ? &span.start : &span.end) += reaches[index];
    }
    return span;
}

/* `span` is what one output touches. */
static void add_parameter(Writer *writer, int argument, Use use, Pitches pitches, Span span) {
    if (!tile_has_argument(writer->tile, argument))
        return;
    for (int axis = 0; axis < OUTPUT_AXES; axis++) {
        int64_t extent = writer->tile->block.extents[axis];
        int64_t reach = (extent - 1) * pitches.bytes[axis];
        *(reach < 0 ? &span.start : &span.end) += reach;
        writer->pitches[argument].bytes[axis] = extent > 1 ? pitches.bytes[axis] : 0;
    }
    writer->cursors[argument].pointer =
        builder_parameter(writer->builder, use, span.start, span.end);
}

static void add_weights(Writer *writer) {
    const Tile *tile = writer->tile;
    const Layer *layer = writer->layer;
    Pitches pitches = {0};
    int64_t bytes = 0;
    if (tile->dataflow != DATAFLOW_OUTPUT_STATIONARY) {
        bytes = pitches.bytes[CHANNELS] = tile_channel_bytes(tile);
        pitches.bytes[GROUPS] = bytes * tile->block.extents[CHANNELS];
    } else if (layer->constant) {
        bytes = tile_stream_bytes(tile);
    } else {
        int64_t last_tap =
            (tile->block.taps[ROWS] - 1) * layer->taps[COLUMNS] + tile->block.taps[COLUMNS] - 1;
        bytes = (last_tap * layer->depth + tile->block.depth) *
                gpnpu_type_bytes(layer->requantising.weight_type);
        pitches.bytes[CHANNELS] = tile->row_bytes;
    }
    add_parameter(writer, ARGUMENT_WEIGHTS, USE_READS, pitches, (Span){0, bytes});
}

static void add_parameters(Writer *writer) {
    const Tile *tile = writer->tile;
    const Layer *layer = writer->layer;
    add_parameter(writer, ARGUMENT_INPUT, USE_READS, input_pitches(tile), input_span(writer));
    add_weights(writer);
    add_parameter(writer, ARGUMENT_REQUANTISERS, USE_READS, (Pitches){0},
                  (Span){0, layer->constant ? 0 : tile_stream_bytes(tile)});
    int64_t sum_bytes = layer_positions(layer) * layer_sums(layer) * WORD_BYTES;
    add_parameter(writer, ARGUMENT_SUMS, USE_BOTH, block_pitches(&tile->block, sum_bytes),
                  (Span){0, sum_bytes});
    add_parameter(writer, ARGUMENT_OUTPUT, USE_WRITES, tile->output,
                  (Span){0, gpnpu_type_bytes(layer_output_type(layer))});
    for (int side = 0; side < layer->side_count; side++)
        add_parameter(writer, ARGUMENT_SIDES + side, USE_READS, tile->sides[side],
                      (Span){0, gpnpu_type_bytes(layer_side_type(layer, side))});
    if (tile_has_argument(tile, ARGUMENT_TABLES))
        builder_use_tables(writer->builder, &layer->epilogue.tables);
}

static void move_cursors(Writer *writer, int axis, int64_t outputs) {
    for (int argument = 0; argument < ARGUMENT_COUNT; argument++)
        writer->cursors[argument].lag_bytes += outputs * writer->pitches[argument].bytes[axis];
}

static void catch_up(Writer *writer) {
    for (int argument = 0; argument < ARGUMENT_COUNT; argument++)
        cursor_catch_up(writer->builder, &writer->cursors[argument]);
    writer->bus_cursor = NULL;
}

static void begin_loop(Writer *writer, int64_t count) {
    if (count > 1) {
        catch_up(writer);
        builder_loop(writer->builder, count);
    }
}

static void end_loop(Writer *writer, int64_t count) {
    if (count > 1) {
        catch_up(writer);
        builder_end(writer->builder);
    }
}

typedef void Inner(Writer *writer);

static void over_axis(Writer *writer, int axis, Inner *inner) {
    int64_t count = writer->tile->block.extents[axis];
    begin_loop(writer, count);
    inner(writer);
    move_cursors(writer, axis, 1);
    end_loop(writer, count);
    move_cursors(writer, axis, -count);
}

static void over_batches(Writer *writer) {
    const int axis = tile_batch_axis(writer->tile);
    const int64_t count = writer->tile->block.extents[axis],
                  batch = MIN(writer->tile->batch, count);
    begin_loop(writer, count / batch);
    writer_batch(writer, batch, 0);
    move_cursors(writer, axis, batch);
    end_loop(writer, count / batch);
    if (count % batch)
        writer_batch(writer, count % batch, 0);
    move_cursors(writer, axis, count % batch - count);
}

static void over_banded_batches(Writer *writer) {
    const Tile *tile = writer->tile;
    const int64_t channels = tile->block.extents[CHANNELS];
    for (int64_t channel = 0; channel < channels;) {
        Slide slide = tile_slide(tile, channel);
        int64_t count = MIN(tile->batch, channels - channel);
        int64_t shift_bytes = slide.shift * layer_channel_pitch_bytes(writer->layer);
        begin_loop(writer, slide.batches);
        writer_batch(writer, count, channel);
        move_cursors(writer, CHANNELS, count);
        writer->cursors[ARGUMENT_INPUT].lag_bytes += shift_bytes;
        end_loop(writer, slide.batches);
        writer->cursors[ARGUMENT_INPUT].lag_bytes -= slide.batches * shift_bytes;
        channel += slide.batches * count;
    }
    move_cursors(writer, CHANNELS, -channels);
}

static void stream_for_pixel(Writer *writer) {
    const Tile *tile = writer->tile;
    Cursor *weights = &writer->cursors[ARGUMENT_WEIGHTS];
    if (writer->layer->constant)
        builder_seek(writer->builder, weights->pointer, weights->lag_bytes);
    if (tile->banded)
        over_banded_batches(writer);
    else if (tile_batch_axis(tile) == CHANNELS)
        over_axis(writer, GROUPS, over_batches);
    else
        over_batches(writer);
    if (tile_has_argument(tile, ARGUMENT_REQUANTISERS))
        writer->cursors[ARGUMENT_REQUANTISERS].lag_bytes -= tile_stream_bytes(tile);
    else if (tile_rewinds_bus(tile))
        weights->lag_bytes -= tile_stream_bytes(tile);
}

static void stream_for_row(Writer *writer) {
    over_axis(writer, COLUMNS, stream_for_pixel);
}

static int other_image_axis(const Tile *tile) {
    return tile_batch_axis(tile) == ROWS ? COLUMNS : ROWS;
}

static const Run *first_run(const Writer *writer) {
    return &g_array_index(writer->dots.members[0].runs, Run, 0);
}

static void seek_first_run(Writer *writer) {
    writer->bus_cursor = NULL;
    writer_seek(writer, &writer->cursors[ARGUMENT_INPUT], first_run(writer)->input_offset, 0);
}

/* The bus then moves by itself, and the input's cursor stays behind. */
static void let_bus_run_on(Writer *writer) {
    const Tile *tile = writer->tile;
    const int axis = tile_batch_axis(tile), other = other_image_axis(tile);
    int64_t *pitches = writer->pitches[ARGUMENT_INPUT].bytes;
    writer->bus_runs_on = writer->dots.instructions == 1 && layer_positions(writer->layer) == 1 &&
                          pitches[axis] == first_run(writer)->length * writer->layer->input_bytes;
    if (!writer->bus_runs_on)
        return;
    if (pitches[other] == tile->block.extents[axis] * pitches[axis])
        pitches[other] = 0;
    else
        writer->bus_restarts_lines = true;
    pitches[axis] = 0;
}

static void hold_for_line(Writer *writer) {
    if (writer->bus_restarts_lines)
        seek_first_run(writer);
    over_batches(writer);
}

static void hold_channel(Writer *writer) {
    const Cursor *weights = &writer->cursors[ARGUMENT_WEIGHTS];
    const int words = tile_requantiser_words(writer->tile);
    if (writer->bus_runs_on && !writer->bus_restarts_lines)
        seek_first_run(writer);
    for (int word = 0; word < words; word += REQUANTISER_WORDS)
        builder_load(writer->builder, writer->requantisers[word / REQUANTISER_WORDS],
                     cursor_at(weights, GPNPU_I32, (int64_t)word * WORD_BYTES),
                     MIN(words - word, REQUANTISER_WORDS));
    if (writer->tile->dataflow == DATAFLOW_LOCAL) {
        int held = (int)divide_up(writer->dots.bytes, WORD_BYTES);
        writer->weights = builder_registers(writer->builder, held);
        builder_load(writer->builder, writer->weights,
                     cursor_at(weights, GPNPU_I32, (int64_t)words * WORD_BYTES), held);
    }
    over_axis(writer, other_image_axis(writer->tile), hold_for_line);
}

static void hold_group(Writer *writer) {
    over_axis(writer, CHANNELS, hold_channel);
}

/* Gives the requantisers their registers, with the words that are the same in every row. */
static void hold_requantisers(Writer *writer) {
    const Layer *layer = writer->layer;
    const int varying = tile_requantiser_words(writer->tile);
    if (writer->tile->block.suspends ||
        (writer->tile->dataflow == DATAFLOW_OUTPUT_STATIONARY && varying > 0))
        return;
    IsaRequantiser all[PRODUCT_MAX_REQUANTISERS];
    int32_t words[PRODUCT_MAX_REQUANTISERS * REQUANTISER_WORDS];
    epilogue_requantisers(&layer->requantising, 0, all);
    memcpy(words, all, (size_t)layer->requantising.requantiser_count * sizeof *all);
    for (int which = 0; which < layer->requantising.requantiser_count; which++) {
        writer->requantisers[which] = builder_registers(writer->builder, REQUANTISER_WORDS);
        for (int part = 0; part < REQUANTISER_WORDS; part++)
            if (which * REQUANTISER_WORDS + part >= varying)
                builder_assign(writer->builder, value_part(writer->requantisers[which], part),
                               value_constant(words[which * REQUANTISER_WORDS + part]));
    }
}

void tile_write(Builder *builder, const Tile *tile) {
    Writer writer = {builder, tile, tile->layer, .dots = dots_new(tile, ANY_CHANNEL)};
    add_parameters(&writer);
    hold_requantisers(&writer);
    if (tile->dataflow == DATAFLOW_WEIGHT_STATIONARY)
        let_bus_run_on(&writer);
    if (tile->dataflow == DATAFLOW_OUTPUT_STATIONARY)
        over_axis(&writer, ROWS, stream_for_row);
    else
        over_axis(&writer, GROUPS, hold_group);
    dots_clear(&writer.dots);
}
