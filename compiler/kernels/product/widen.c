/* Weights of 4 bits travel packed, and a PE widens them in its LRM.
 *
 * A packed channel has its requantisers first, as they are. Each block then has its step and its
 * least value in 16 bits each, and 4 bits for each weight. A word of those holds the weights of
 * several widened words, and is taken apart for all their bytes or halves at once. Values are
 * offset by half their range meanwhile, so that no carry crosses from one to the next. */
#include "compiler/kernels/product/product.h"

#include "isa/integer.h"

#include <string.h>

enum {
    NIBBLE_BITS = 4,
    NIBBLE_MOST = 15,
    NIBBLES_A_WORD = 8,
    SHORTEST_BLOCK = 16,
    LONGEST_BLOCK = 128,
    HALF_BYTES = 2
};

typedef struct {
    int least, step;
} Ladder;

/* The step is 0 where the values are not on 16 rungs. */
static Ladder ladder_of(const int16_t *values, int64_t count) {
    int least = INT16_MAX, greatest = INT16_MIN, step = 0;
    for (int64_t index = 0; index < count; index++) {
        least = MIN(least, values[index]);
        greatest = MAX(greatest, values[index]);
    }
    for (int64_t index = 0; index < count; index++)
        if (!step || (values[index] - least) % step)
            step = (int)greatest_common_divisor(step, values[index] - least);
    step = MAX(step, 1);
    return (Ladder){least, greatest - least <= NIBBLE_MOST * step ? step : 0};
}

int64_t weights_nibble_block(const Node *node) {
    const int64_t block = node->weights.values ? node->inputs[1]->block : 0;
    if (!block || node_weight_columns(node) % block)
        return 0;
    for (int64_t first = 0; first < node_elements(node->inputs[1]); first += block)
        if (!ladder_of(&node->weights.values[first], block).step)
            return 0;
    return block;
}

/* Every chunk of a dot product must be whole blocks, so those may be shorter than the layer's. */
static int64_t nibble_block(const Tile *tile) {
    const Layer *layer = tile->layer;
    int64_t block = greatest_common_divisor(layer->nibble_block, tile->block.depth);
    block = greatest_common_divisor(greatest_common_divisor(block, layer->depth), LONGEST_BLOCK);
    return layer->nibble_block && block >= SHORTEST_BLOCK ? block : 0;
}

bool tile_packs(const Tile *tile) {
    const Layer *layer = tile->layer;
    const Epilogue *requantising = &layer->requantising;
    if (!layer->may_pack || tile->dataflow != DATAFLOW_WEIGHT_STATIONARY ||
        requantising->members > 1 || requantising->digits > 1 || !nibble_block(tile))
        return false;
    g_auto(Dots) dots = dots_new(tile, ANY_CHANNEL);
    return dots.bytes == tile->block.taps[ROWS] * tile->block.taps[COLUMNS] * tile->block.depth *
                             gpnpu_type_bytes(requantising->weight_type);
}

/* How a channel's bytes divide. */
typedef struct {
    int weight_bytes;
    int64_t header_bytes, block, blocks;
} Record;

static Record record_of(const Tile *tile) {
    const int64_t weights = tile->block.taps[ROWS] * tile->block.taps[COLUMNS] * tile->block.depth,
                  block = nibble_block(tile);
    g_assert(block > 0);
    return (Record){gpnpu_type_bytes(tile->layer->requantising.weight_type),
                    (int64_t)tile_requantiser_words(tile) * WORD_BYTES, block, weights / block};
}

int64_t tile_packed_bytes(const Tile *tile) {
    if (!tile_packs(tile))
        return tile_channel_bytes(tile);
    const Record record = record_of(tile);
    return record.header_bytes + record.blocks * (WORD_BYTES + record.block / 2);
}

int64_t tile_widening_cycles(const Tile *tile) {
    enum { CYCLES_A_WORD = 5 };
    return tile_channel_bytes(tile) / WORD_BYTES * CYCLES_A_WORD;
}

static uint8_t *pack_block(const Record *record, const uint8_t *wide, uint8_t *packed) {
    const int lanes = WORD_BYTES / record->weight_bytes, lane_bits = 8 * record->weight_bytes;
    int16_t values[LONGEST_BLOCK];
    for (int64_t index = 0; index < record->block; index++)
        values[index] = (int16_t)isa_load_element(wide + index * record->weight_bytes,
                                                  record->weight_bytes == 1 ? GPNPU_I8 : GPNPU_I16);
    const Ladder ladder = ladder_of(values, record->block);
    isa_store_element(packed, GPNPU_I16, ladder.step);
    isa_store_element(packed + HALF_BYTES, GPNPU_I16, ladder.least + (1 << (lane_bits - 1)));
    for (const int16_t *own = values; own < values + record->block; own += NIBBLES_A_WORD) {
        uint32_t word = 0;
        for (int index = 0; index < NIBBLES_A_WORD; index++)
            word |= (uint32_t)((own[index] - ladder.least) / ladder.step)
                    << (index % lanes * lane_bits + index / lanes * NIBBLE_BITS);
        isa_store_element(packed += WORD_BYTES, GPNPU_I32, (int32_t)word);
    }
    return packed + WORD_BYTES;
}

void tile_narrow_channels(const Tile *tile, int64_t count, const uint8_t *wide, uint8_t *packed) {
    const Record record = record_of(tile);
    const int64_t wide_bytes = tile_channel_bytes(tile), packed_bytes = tile_packed_bytes(tile);
    for (; count > 0; count--, wide += wide_bytes, packed += packed_bytes) {
        const uint8_t *weights = wide + record.header_bytes;
        uint8_t *next = packed + record.header_bytes;
        memcpy(packed, wide, (size_t)record.header_bytes);
        for (int64_t block = 0; block < record.blocks; block++)
            next = pack_block(&record, weights + block * record.block * record.weight_bytes, next);
    }
}

typedef struct {
    Builder *builder;
    Record record;
    Cursor source, target;
} Widener;

static Value take_unsigned(Widener *widener, int bytes) {
    widener->source.lag_bytes += bytes;
    return builder_read(
        widener->builder,
        cursor_at(&widener->source, bytes == HALF_BYTES ? GPNPU_U16 : GPNPU_I32, -bytes));
}

static void put_words(Widener *widener, const Value *words, int64_t count) {
    for (int64_t index = 0; index < count; index++, widener->target.lag_bytes += WORD_BYTES)
        builder_write(widener->builder, cursor_at(&widener->target, GPNPU_I32, 0), words[index]);
}

static void catch_up(Widener *widener) {
    cursor_catch_up(widener->builder, &widener->source);
    cursor_catch_up(widener->builder, &widener->target);
}

static void begin_loop(Widener *widener, int64_t count) {
    catch_up(widener);
    builder_loop(widener->builder, count);
}

static void end_loop(Widener *widener) {
    catch_up(widener);
    builder_end(widener->builder);
}

static void widen_blocks(Widener *widener) {
    enum { WORDS_AT_ONCE = 4 };
    Alu *alu = builder_alu(widener->builder);
    const Record *record = &widener->record;
    const int32_t ones = record->weight_bytes == 1 ? 0x01010101 : 0x00010001;
    const int parts = 2 * record->weight_bytes;
    const Value signs = builder_variable(
        widener->builder,
        value_constant((int32_t)((uint32_t)ones << (8 * record->weight_bytes - 1))));
    begin_loop(widener, record->blocks);
    const Value step = take_unsigned(widener, HALF_BYTES);
    const Value least = alu_with(alu, ISA_VMUL, take_unsigned(widener, HALF_BYTES), ones);
    begin_loop(widener, record->block * record->weight_bytes / WORD_BYTES / WORDS_AT_ONCE);
    Value words[WORDS_AT_ONCE], nibbles = {0};
    for (int index = 0; index < WORDS_AT_ONCE; index++) {
        nibbles = index % parts ? alu_with(alu, ISA_VSRL, nibbles, NIBBLE_BITS)
                                : take_unsigned(widener, WORD_BYTES);
        Value rungs =
            alu_binary(alu, ISA_VMUL, alu_with(alu, ISA_VAND, nibbles, ones * NIBBLE_MOST), step);
        words[index] = alu_binary(alu, ISA_VXOR, alu_binary(alu, ISA_VADD, rungs, least), signs);
    }
    put_words(widener, words, WORDS_AT_ONCE);
    end_loop(widener);
    end_loop(widener);
}

void tile_write_widening(Builder *builder, const Tile *tile) {
    const int64_t channels = tile->block.extents[GROUPS] * tile->block.extents[CHANNELS];
    Widener widener = {builder, record_of(tile), {0}, {0}};
    widener.source.pointer =
        builder_parameter(builder, USE_READS, 0, channels * tile_packed_bytes(tile));
    widener.target.pointer =
        builder_parameter(builder, USE_WRITES, 0, channels * tile_channel_bytes(tile));
    begin_loop(&widener, channels);
    for (int64_t done = 0; done < widener.record.header_bytes; done += WORD_BYTES)
        put_words(&widener, (Value[]){take_unsigned(&widener, WORD_BYTES)}, 1);
    widen_blocks(&widener);
    end_loop(&widener);
}
