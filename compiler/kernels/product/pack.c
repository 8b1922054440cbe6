/* The constants of a product, its weights and its requantisers, as the body reads them. The bytes
 * that they are packed into start as zeros. */
#include "compiler/kernels/product/product.h"

#include "isa/arithmetic.h"
#include "isa/integer.h"

#include <string.h>

int tile_requantiser_words(const Tile *tile) {
    const Layer *layer = tile->layer;
    if (tile->block.suspends)
        return 0;
    /* A vrq takes all four words from the bus in the cycle that it runs. */
    bool takes_all = tile->dataflow == DATAFLOW_OUTPUT_STATIONARY && layer->varying_words > 0;
    return takes_all ? layer->requantising.requantiser_count * REQUANTISER_WORDS
                     : layer->varying_words;
}

/* Returns the end of what it wrote. */
static uint8_t *pack_dot(uint8_t *bytes, const Tile *tile, const Dot *dot, const Corner *corner,
                         int member) {
    const Layer *layer = tile->layer;
    int64_t row = layer_row(layer, corner->group, corner->channel, member);
    const int16_t *values = &layer->node->weights.values[row * node_weight_columns(layer->node)];
    GpnpuType type = layer->requantising.weight_type;
    ptrdiff_t pitch = (ptrdiff_t)gpnpu_type_bytes(type) * layer_digit_pitch(layer);
    int64_t across = tile->block.taps[COLUMNS];
    for (guint tap = 0; tap < dot->tap_offsets->len; tap++) {
        int64_t whole_tap = (corner->tap[ROWS] + tap / across) * layer->taps[COLUMNS] +
                            corner->tap[COLUMNS] + tap % across;
        const int16_t *weights = &values[whole_tap * layer->depth + corner->depth];
        uint8_t *target = bytes + g_array_index(dot->tap_offsets, int64_t, tap);
        for (int64_t channel = dot->band.first; channel < dot->band.end; channel++, target += pitch)
            isa_store_element(target, type, weights[channel]);
    }
    return bytes + dot->bytes;
}

static uint8_t *pack_requantisers(uint8_t *bytes, const Layer *layer, const Corner *corner,
                                  int first_word, int words) {
    IsaRequantiser all[PRODUCT_MAX_REQUANTISERS];
    epilogue_requantisers(&layer->requantising,
                          layer_result_row(layer, corner->group, corner->channel), all);
    memcpy(bytes, (const int32_t *)all + first_word, (size_t)words * WORD_BYTES);
    return bytes + (ptrdiff_t)words * WORD_BYTES;
}

/* Every position of a pool needs the weights again. Short rows lie in the stream once for each,
 * since sending the bus back would take as long as a dot product. */
int64_t tile_weight_copies(const Tile *tile) {
    enum { SHORT_ROW_BYTES = 64, MANY_PIXELS_EACH = 8 };
    const Layer *layer = tile->layer;
    const Node *node = layer->node;
    const bool repays =
        node_weight_columns(node) * gpnpu_type_bytes(layer->requantising.weight_type) <=
            SHORT_ROW_BYTES &&
        node_elements(node) / node->shape.extents[node->shape.rank - 1] >=
            (int64_t)MANY_PIXELS_EACH * gpnpu_machine_pes(tile->machine);
    return layer->constant && repays ? layer_positions(layer) : 1;
}

bool tile_rewinds_bus(const Tile *tile) {
    return tile->dataflow == DATAFLOW_OUTPUT_STATIONARY &&
           tile_weight_copies(tile) < layer_positions(tile->layer);
}

static int64_t output_stream_bytes(const Tile *tile, int64_t channel) {
    int64_t bytes = (int64_t)tile_requantiser_words(tile) * WORD_BYTES;
    if (!tile->layer->constant)
        return bytes;
    g_auto(Dots) dots = dots_new(tile, channel);
    return bytes + dots.bytes * tile->layer->requantising.digits * tile_weight_copies(tile);
}

int64_t tile_stream_bytes(const Tile *tile) {
    const int64_t *extents = tile->block.extents;
    if (!tile->banded)
        return extents[GROUPS] * extents[CHANNELS] * output_stream_bytes(tile, ANY_CHANNEL);
    int64_t bytes = 0;
    for (int64_t channel = 0; channel < extents[CHANNELS]; channel++)
        bytes += output_stream_bytes(tile, channel);
    return bytes;
}

static Corner corner_along(Corner corner, int axis, int64_t outputs) {
    *(axis == GROUPS ? &corner.group : &corner.channel) += outputs;
    return corner;
}

static uint8_t *pack_batch(uint8_t *bytes, const Tile *tile, const Dots *shared, Corner first,
                           int64_t count) {
    const Layer *layer = tile->layer;
    const int axis = tile_batch_axis(tile);
    for (int64_t index = 0; layer->constant && index < count * tile_weight_copies(tile); index++) {
        Corner own = corner_along(first, axis, index % count);
        g_auto(Dots) banded = tile->banded ? dots_new(tile, own.channel) : (Dots){0};
        for (int sum = 0; sum < layer_sums(layer); sum++) {
            int member = sum / layer->requantising.digits;
            bytes = pack_dot(bytes, tile, &(tile->banded ? &banded : shared)->members[member], &own,
                             member);
        }
    }
    for (int word = 0; word < tile_requantiser_words(tile); word += REQUANTISER_WORDS) {
        for (int64_t output = 0; output < count; output++) {
            Corner own = corner_along(first, axis, output);
            bytes = pack_requantisers(bytes, layer, &own, word, REQUANTISER_WORDS);
        }
    }
    return bytes;
}

void tile_pack_stream(const Tile *tile, const Corner *corner, uint8_t *bytes) {
    const int axis = tile_batch_axis(tile);
    const int64_t *extents = tile->block.extents;
    g_auto(Dots) dots = dots_new(tile, ANY_CHANNEL);
    for (int64_t group = 0; group < (axis == GROUPS ? 1 : extents[GROUPS]); group++)
        for (int64_t first = 0; first < extents[axis]; first += tile->batch)
            bytes = pack_batch(bytes, tile, &dots,
                               corner_along(corner_along(*corner, GROUPS, group), axis, first),
                               MIN(tile->batch, extents[axis] - first));
}

int64_t tile_channel_bytes(const Tile *tile) {
    g_auto(Dots) dots = dots_new(tile, ANY_CHANNEL);
    return (int64_t)tile_requantiser_words(tile) * WORD_BYTES + round_up(dots.bytes, WORD_BYTES);
}

static void pack_wide_channels(const Tile *tile, const Corner *corner, uint8_t *bytes) {
    const Layer *layer = tile->layer;
    const int64_t channel_bytes = tile_channel_bytes(tile);
    g_auto(Dots) dots = dots_new(tile, ANY_CHANNEL);
    Corner own = *corner;
    for (own.group = 0; own.group < layer->groups; own.group++) {
        for (own.channel = 0; own.channel < layer->channels;
             own.channel++, bytes += channel_bytes) {
            uint8_t *next = pack_requantisers(bytes, layer, &own, 0, tile_requantiser_words(tile));
            for (int member = 0; member < layer->requantising.members; member++)
                next = pack_dot(next, tile, &dots.members[member], &own, member);
        }
    }
}

void tile_pack_channels(const Tile *tile, const Corner *corner, uint8_t *bytes) {
    const int64_t count = tile->layer->groups * tile->layer->channels;
    g_autofree uint8_t *wide =
        tile_packs(tile) ? g_malloc0((size_t)(count * tile_channel_bytes(tile))) : NULL;
    pack_wide_channels(tile, corner, wide ? wide : bytes);
    if (wide)
        tile_narrow_channels(tile, count, wide, bytes);
}
