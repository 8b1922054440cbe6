/* The constants of a product, its weights and its requantisers, as the routine reads them. */
#include "compiler/kernels/product/product.h"

static uint8_t *grow(GByteArray *packed, int64_t bytes) {
    guint start = packed->len;
    g_byte_array_set_size(packed, start + (guint)bytes);
    return memset(packed->data + start, 0, (size_t)bytes);
}

static void pack_dot(GByteArray *packed, const Layer *layer, const Dot *dot, const Round *round,
                     int64_t row) {
    uint8_t *bytes = grow(packed, dot->bytes);
    const int16_t *values = &layer->node->weights.values[row * node_weight_columns(layer->node)];
    int weight_bytes = gpnpu_type_bytes(layer->epilogue.weight_type);
    int64_t across = round->shape.block.taps[COLUMNS];
    for (guint tap = 0; tap < dot->tap_offsets->len; tap++) {
        int64_t whole_tap = (round->tap[ROWS] + tap / across) * layer->taps[COLUMNS] +
                            round->tap[COLUMNS] + tap % across;
        const int16_t *weights = &values[whole_tap * layer->depth + round->depth];
        uint8_t *target = bytes + g_array_index(dot->tap_offsets, int64_t, tap);
        for (int64_t channel = dot->band.first; channel < dot->band.end; channel++) {
            isa_store_element(target, layer->epilogue.weight_type, weights[channel]);
            target += (ptrdiff_t)weight_bytes * layer->epilogue.digits;
        }
    }
}

static void pack_record(GByteArray *packed, const Layer *layer, int64_t group, int64_t channel,
                        int first, int count) {
    IsaRequantiser records[PRODUCT_MAX_REQUANTISERS];
    epilogue_requantisers(&layer->epilogue, layer_result_row(layer, group, channel), records);
    g_byte_array_append(packed, (const guint8 *)&records[first], (guint)count * sizeof *records);
}

int64_t batch_groups(const Block *block, const Unrolling *unrolling) {
    return CLAMP(unrolling->batch / block->channels, 1, block->groups);
}

/* `batch` is a round that is cut down to one batch. */
static void pack_batch(GByteArray *packed, const Layer *layer, const Dots *dots,
                       const Round *batch) {
    const Block *block = &batch->shape.block;
    int64_t outputs = block->groups * block->channels;
    for (int64_t output = 0; output < outputs; output++) {
        for (int sum = 0; sum < layer_sums(layer); sum++) {
            int member = sum / layer->epilogue.digits;
            pack_dot(packed, layer, &dots->members[member], batch,
                     layer_row(layer, batch->group + output / block->channels,
                               batch->channel + output % block->channels, member));
        }
    }
    for (int record = 0; !block->suspends && record < layer_record_count(layer); record++) {
        for (int64_t output = 0; output < outputs; output++)
            pack_record(packed, layer, batch->group + output / block->channels,
                        batch->channel + output % block->channels, record, 1);
    }
}

static void pack_layer(GByteArray *packed, const Problem *problem, const Layer *layer,
                       const Unrolling *unrolling, const Round *round) {
    const Block *block = &round->shape.block;
    g_auto(Dots) shared = dots_new(problem, layer, SPREAD_PIXELS, block, ANY_CHANNEL);
    int64_t groups = batch_groups(block, unrolling);
    for (int64_t group = 0; group < block->groups; group += groups) {
        for (int64_t channel = 0; channel < block->channels; channel += unrolling->batch) {
            Round batch = *round;
            batch.group += group;
            batch.channel += channel;
            batch.shape.block.groups = MIN(groups, block->groups - group);
            batch.shape.block.channels = MIN(unrolling->batch, block->channels - channel);
            g_auto(Dots) own = {0};
            if (unrolling->banded)
                own = dots_new(problem, layer, SPREAD_PIXELS, block, channel);
            pack_batch(packed, layer, unrolling->banded ? &own : &shared, &batch);
        }
    }
}

void pack_stream(GByteArray *packed, const Problem *problem, const Plan *plan, const Round *round) {
    for (int index = 0; index < problem->layer_count; index++) {
        Round own = *round;
        own.shape.block = layer_block(problem, index, &round->shape.block);
        pack_layer(packed, problem, &problem->layers[index], &plan->unrolling[index], &own);
    }
}

int64_t resident_channel_bytes(const Layer *layer, const Dots *dots) {
    return layer_record_count(layer) * (int64_t)sizeof(IsaRequantiser) +
           round_up(dots->bytes, WORD_BYTES);
}

int resident_channel_registers(const Layer *layer, Spread spread, const Dots *dots) {
    return layer_record_count(layer) * REQUANTISER_WORDS +
           (spread == SPREAD_BOTH ? (int)(dots->bytes / WORD_BYTES) : 0);
}

void pack_resident(GByteArray *packed, const Problem *problem, const Plan *plan) {
    const Layer *layer = &problem->layers[0];
    const Round whole = {.shape.block = plan->block};
    g_auto(Dots) dots = dots_new(problem, layer, plan->spread, &plan->block, ANY_CHANNEL);
    for (int64_t group = 0; group < layer->groups; group++) {
        for (int64_t channel = 0; channel < layer->channels; channel++) {
            pack_record(packed, layer, group, channel, 0, layer_record_count(layer));
            for (int member = 0; member < layer->epilogue.members; member++)
                pack_dot(packed, layer, &dots.members[member], &whole,
                         layer_row(layer, group, channel, member));
            grow(packed, round_up(dots.bytes, WORD_BYTES) - dots.bytes);
        }
    }
}

void pack_records(GByteArray *packed, const Layer *layer) {
    for (int64_t group = 0; group < layer->groups; group++) {
        for (int64_t channel = 0; channel < layer->channels; channel++)
            pack_record(packed, layer, group, channel, 0, layer_record_count(layer));
    }
}
