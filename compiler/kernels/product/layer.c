/* Reads a conv or matmul into the one form that the bodies work on. */
#include "compiler/kernels/product/product.h"

#include <string.h>

int64_t layer_result_row(const Layer *layer, int64_t group, int64_t channel) {
    return (layer->first_group + group) * layer->all_channels + layer->first_channel + channel;
}

int64_t layer_row(const Layer *layer, int64_t group, int64_t channel, int member) {
    return epilogue_member_row(&layer->requantising, layer_result_row(layer, group, channel),
                               member);
}

/* A sum must be started, so even a row of zeros keeps one product. */
static Band *find_row_bands(const Layer *layer) {
    int64_t rows = node_weight_rows(layer->node);
    Band *bands = g_new(Band, (size_t)rows);
    for (int64_t row = 0; row < rows; row++) {
        const int16_t *weights = &layer->node->weights.values[row * layer->depth];
        Band band = {0, layer->depth};
        while (band.end > 1 && weights[band.end - 1] == 0)
            band.end--;
        while (band.first + 1 < band.end && weights[band.first] == 0)
            band.first++;
        bands[row] = band;
    }
    return bands;
}

static int count_varying_words(const Layer *layer) {
    if (layer->requantising.requantiser_count > 1 && layer->constant)
        return layer->requantising.requantiser_count * REQUANTISER_WORDS;
    int32_t first[PRODUCT_MAX_REQUANTISERS * REQUANTISER_WORDS], own[G_N_ELEMENTS(first)];
    int words = layer->requantising.requantiser_count * REQUANTISER_WORDS, varying = 0;
    for (int64_t row = 0; row < layer->groups * layer->channels && varying < words; row++) {
        IsaRequantiser requantisers[PRODUCT_MAX_REQUANTISERS];
        epilogue_requantisers(&layer->requantising, row, requantisers);
        memcpy(row ? own : first, requantisers, (size_t)words * WORD_BYTES);
        for (int word = varying; row > 0 && word < words; word++)
            varying = own[word] != first[word] ? word + 1 : varying;
    }
    return varying > 0 && words > REQUANTISER_WORDS ? words : varying;
}

Layer layer_new(const Arithmetic *arithmetic, const Node *node) {
    const Product *product = &node->product;
    const GpnpuShape *weights = &node->inputs[1]->shape;
    bool conv = node->operation == OP_CONV;
    Layer layer = {
        .node = node,
        .depth = weights->extents[weights->rank - 1],
        .groups = conv ? product->groups : weights->extents[0],
        .channels = node->shape.extents[node->shape.rank - 1] / product->groups,
        .requantising = epilogue_of(arithmetic, node),
        .input_bytes = gpnpu_type_bytes(node->inputs[0]->format.type),
        .constant = node->weights.values != NULL,
        .nibble_block = weights_nibble_block(node),
    };
    layer.all_channels = layer.channels;
    for (int axis = 0; axis < IMAGE_AXES; axis++) {
        layer.taps[axis] = conv ? weights->extents[1 + axis] : 1;
        layer.stride[axis] = product->stride[axis];
        layer.dilation[axis] = product->dilation[axis];
        layer.pool[axis] = product->pool[axis];
    }
    layer.varying_words = count_varying_words(&layer);
    if (layer.constant && layer.groups == 1 && layer.taps[ROWS] * layer.taps[COLUMNS] == 1)
        layer.row_bands = find_row_bands(&layer);
    layer_find_bands(&layer, true);
    return layer;
}

void layer_release(Layer *layer) {
    g_free(layer->row_bands);
}

void layer_find_bands(Layer *layer, bool skips_zeros) {
    const int members = layer->requantising.members;
    layer->row_bands = skips_zeros ? layer->row_bands : NULL;
    layer->banded_depth =
        layer->row_bands ? 0 : layer->groups * layer->channels * members * layer->depth;
    for (int member = 0; member < members; member++) {
        Band *all = &layer->bands[member];
        *all = layer->row_bands ? (Band){layer->depth, 0} : (Band){0, layer->depth};
        for (int64_t channel = 0; layer->row_bands && channel < layer->channels; channel++) {
            Band own = layer->row_bands[layer_row(layer, 0, channel, member)];
            *all = (Band){MIN(all->first, own.first), MAX(all->end, own.end)};
            layer->banded_depth += own.end - own.first;
        }
    }
}

int64_t layer_positions(const Layer *layer) {
    return layer->pool[ROWS] * layer->pool[COLUMNS];
}

int layer_sums(const Layer *layer) {
    return layer->requantising.members * layer->requantising.digits;
}

GpnpuType layer_output_type(const Layer *layer) {
    const Elementwise *epilogue = layer->epilogue.elementwise;
    return (epilogue ? elementwise_expression(epilogue)->root : layer->node)->format.type;
}

GpnpuType layer_side_type(const Layer *layer, int side) {
    const Expression *expression = elementwise_expression(layer->epilogue.elementwise);
    return expression->leaves[side + (side >= layer->own_leaf)]->format.type;
}

int64_t block_outputs(const Block *block) {
    return block->extents[ROWS] * block->extents[COLUMNS] * block->extents[GROUPS] *
           block->extents[CHANNELS];
}

Pitches block_pitches(const Block *block, int64_t element_bytes) {
    Pitches pitches;
    for (int axis = OUTPUT_AXES - 1; axis >= 0; element_bytes *= block->extents[axis--])
        pitches.bytes[axis] = element_bytes;
    return pitches;
}

Band layer_band_of(const Layer *layer, int64_t first_channel, int64_t channels) {
    Band all = {layer->depth, 0};
    for (int64_t channel = first_channel; layer->row_bands && channel < first_channel + channels;
         channel++) {
        for (int member = 0; member < layer->requantising.members; member++) {
            Band own = layer->row_bands[layer_row(layer, 0, channel, member)];
            all = (Band){MIN(all.first, own.first), MAX(all.end, own.end)};
        }
    }
    return all.first < all.end ? all : (Band){0, layer->depth};
}

bool layer_is_sparse(const Layer *layer) {
    return 2 * layer->banded_depth <
           layer->groups * layer->channels * layer->requantising.members * layer->depth;
}
