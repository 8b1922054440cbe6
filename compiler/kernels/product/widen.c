/* Weights of 4 bits travel packed, and a PE widens them in its LRM.
 *
 * A packed channel has its requantisers first, as they are. Each block then has 16 bits, for its
 * step and for the rung that stands for 0, and 4 bits for each weight. A word of those holds the
 * weights of several widened words, and is taken apart for all their bytes or halves at once.
 * Values are offset by half their range meanwhile, so that no carry crosses from one to the next.
 */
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
    int zero_rung, step;
} Ladder;

/* The step is 0 where the values are not on 16 rungs. */
static Ladder ladder_of(const int16_t *values, int64_t count) {
    int least = 0, greatest = 0, step = 0;
    for (int64_t index = 0; index < count; index++) {
        least = MIN(least, values[index]);
        greatest = MAX(greatest, values[index]);
        if (!step || values[index] % step)
            step = (int)greatest_common_divisor(step, ABS(values[index]));
    }
    step = MAX(step, 1);
    const bool fits = greatest - least <= NIBBLE_MOST * step && step <= BLOCK_MOST_STEP;
    return (Ladder){-least / step, fits ? step : 0};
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

/* How a channel's bytes divide. */
typedef struct {
    int weight_bytes;
    int lanes; /* weights in a widened word: one, where gaps are left for an input's digits */
    int64_t header_bytes, block, blocks;
} Record;

static Record record_of(const Tile *tile) {
    const int64_t weights = tile->block.taps[ROWS] * tile->block.taps[COLUMNS] * tile->block.depth,
                  block = nibble_block(tile);
    const int bytes = gpnpu_type_bytes(tile->layer->requantising.weight_type);
    g_assert(block > 0);
    return (Record){bytes, WORD_BYTES / bytes / layer_digit_pitch(tile->layer),
                    (int64_t)tile_requantiser_words(tile) * WORD_BYTES, block, weights / block};
}

bool tile_packs(const Tile *tile) {
    const Layer *layer = tile->layer;
    if (!layer->may_pack || tile->dataflow != DATAFLOW_WEIGHT_STATIONARY ||
        layer->requantising.members > 1 || !nibble_block(tile))
        return false;
    const Record record = record_of(tile);
    g_auto(Dots) dots = dots_new(tile, ANY_CHANNEL);
    const int64_t last_gap_bytes = WORD_BYTES / record.lanes - record.weight_bytes;
    return dots.bytes + last_gap_bytes == record.blocks * record.block / record.lanes * WORD_BYTES;
}

int64_t tile_packed_bytes(const Tile *tile) {
    if (!tile_packs(tile))
        return tile_channel_bytes(tile);
    const Record record = record_of(tile);
    return record.header_bytes + record.blocks * (HALF_BYTES + record.block / 2);
}

int64_t tile_widening_cycles(const Tile *tile) {
    enum { CYCLES_A_WORD = 5 };
    return tile_channel_bytes(tile) / WORD_BYTES * CYCLES_A_WORD;
}

static uint8_t *pack_block(const Record *record, const uint8_t *wide, uint8_t *packed) {
    const int lanes = record->lanes, lane_bits = 8 * record->weight_bytes;
    int16_t values[LONGEST_BLOCK];
    for (int64_t index = 0; index < record->block; index++)
        values[index] = (int16_t)isa_load_element(wide + index * WORD_BYTES / lanes,
                                                  record->weight_bytes == 1 ? GPNPU_I8 : GPNPU_I16);
    const Ladder ladder = ladder_of(values, record->block);
    isa_store_element(packed, GPNPU_U16, ladder.step << NIBBLE_BITS | ladder.zero_rung);
    packed += HALF_BYTES;
    for (const int16_t *own = values; own < values + record->block;
         own += NIBBLES_A_WORD, packed += WORD_BYTES) {
        uint32_t word = 0;
        for (int index = 0; index < NIBBLES_A_WORD; index++)
            word |= (uint32_t)(own[index] / ladder.step + ladder.zero_rung)
                    << (index % lanes * lane_bits + index / lanes * NIBBLE_BITS);
        isa_store_element(packed, GPNPU_I32, (int32_t)word);
    }
    return packed;
}

void tile_narrow_channels(const Tile *tile, int64_t count, const uint8_t *wide, uint8_t *packed) {
    const Record record = record_of(tile);
    const int64_t wide_bytes = tile_channel_bytes(tile), packed_bytes = tile_packed_bytes(tile);
    for (; count > 0; count--, wide += wide_bytes, packed += packed_bytes) {
        const uint8_t *weights = wide + record.header_bytes;
        uint8_t *next = packed + record.header_bytes;
        memcpy(packed, wide, (size_t)record.header_bytes);
        for (int64_t block = 0; block < record.blocks; block++)
            next = pack_block(&record, weights + block * record.block / record.lanes * WORD_BYTES,
                              next);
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
    Alu *alu = builder_alu(widener->builder);
    const Record *record = &widener->record;
    const int32_t ones = record->lanes == 1 ? 1 : record->lanes == 2 ? 0x00010001 : 0x01010101;
    const int parts = NIBBLES_A_WORD / record->lanes, at_once = MAX(parts, WIDEST_ACCESS_WORDS);
    const Value signs = builder_variable(
        widener->builder,
        value_constant((int32_t)((uint32_t)ones << (8 * record->weight_bytes - 1))));
    begin_loop(widener, record->blocks);
    const Value ladder = take_unsigned(widener, HALF_BYTES);
    const Value step = alu_with(alu, ISA_VSRL, ladder, NIBBLE_BITS);
    const Value zero_rungs =
        alu_with(alu, ISA_VMUL, alu_with(alu, ISA_VAND, ladder, NIBBLE_MOST), ones);
    const Value least =
        alu_binary(alu, ISA_VSUB, signs, alu_binary(alu, ISA_VMUL, zero_rungs, step));
    begin_loop(widener, record->block / record->lanes / at_once);
    Value words[NIBBLES_A_WORD], nibbles = {0};
    for (int index = 0; index < at_once; index++) {
        nibbles = index % parts ? alu_with(alu, ISA_VSRL, nibbles, NIBBLE_BITS)
                                : take_unsigned(widener, WORD_BYTES);
        Value rungs =
            alu_binary(alu, ISA_VMUL, alu_with(alu, ISA_VAND, nibbles, ones * NIBBLE_MOST), step);
        words[index] = alu_binary(alu, ISA_VXOR, alu_binary(alu, ISA_VADD, rungs, least), signs);
    }
    put_words(widener, words, at_once);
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
