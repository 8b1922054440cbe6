/* The constants of a product: its weights as the routine reads them, and its requantisers.
 *
 * Everything fused behind a dot product folds into requantisers. Members that are combined by their
 * maximum are first brought to the units of the first, less its bias; the one requantiser after the
 * maximum then adds that bias and applies the scales, the gain and the offset. */
#include "compiler/kernels/fixed.h"
#include "compiler/kernels/product/product.h"
#include "isa/arithmetic.h"

#include <math.h>

enum { MAX_RECORDS = PRODUCT_MAX_MEMBERS + 1 };

int layer_record_count(const Layer *layer) {
    return layer->members + layer->squares;
}

int layer_square_shift(const Layer *layer) {
    /* A product has up to 62 bits, and the sum of the members' must stay under 2^31. */
    return layer->members < 4 ? 33 : 34;
}

static IsaRequantiser requantiser(double bias, double factor, double offset) {
    const GpnpuFormat word = gpnpu_format_plain(GPNPU_I32, 1);
    IsaRequantiser record = requantiser_scaling(factor);
    record.bias = gpnpu_format_encode(&word, bias);
    record.offset = gpnpu_format_encode(&word, offset);
    return record;
}

/* A dot product is unit * (sum + bias). */
typedef struct {
    double unit, bias;
} Sum;

static Sum sum_of(const Layer *layer, int64_t row) {
    const Node *node = layer->node;
    const GpnpuFormat *input = &node->inputs[0]->format;
    double coarseness = layer->digits > 1 ? 1 << DIGITS_DROPPED_BITS : 1;
    Sum sum = {.unit =
                   input->scale * coarseness *
                   (layer->constant ? node->weights.scales[row] : node->inputs[1]->format.scale)};
    if (node->product.bias)
        sum.bias = node->product.bias[row % product_channels(node)] / sum.unit;
    if (input->zero_point) {
        int64_t columns = node_weight_columns(node), total = 0;
        for (int64_t column = 0; column < columns; column++)
            total += node->weights.values[row * columns + column];
        sum.bias -= (double)(total * input->zero_point) / coarseness;
    }
    return sum;
}

/* The requantiser from `sum` to the output. Its offset is a whole number of output steps, and the
 * fraction of a step that is left goes into the bias, whose units are finer. */
static IsaRequantiser last_record(const GpnpuFormat *format, Sum sum, double gain, double offset) {
    double factor = gain * sum.unit / format->scale;
    double steps = offset / format->scale;
    double fraction = steps - rint(steps);
    if (fabs(fraction) < ldexp(fabs(factor), 24))
        sum.bias += fraction / factor;
    return requantiser(sum.bias, factor, rint(steps) + format->zero_point);
}

static void make_records(const Layer *layer, int64_t group, int64_t channel,
                         IsaRequantiser records[MAX_RECORDS]) {
    const Node *node = layer->node;
    int64_t row = layer_row(layer, group, channel, 0);
    int64_t result = row % node->shape.extents[node->shape.rank - 1];
    double gain = node->product.gain ? node->product.gain[result] : 1;
    double offset = node->product.offset ? node->product.offset[result] : 0;
    Sum combined = sum_of(layer, row);
    if (layer->squares) {
        /* One square at its greatest just reaches the top of the output's format. */
        int shift = layer_square_shift(layer);
        double steps = ldexp(node->format.high + 1.0, shift - 62);
        combined = (Sum){.unit = steps * node->format.scale / (gain != 0 ? fabs(gain) : 1)};
        for (int member = 0; member < layer->members; member++) {
            Sum own = sum_of(layer, layer_row(layer, group, channel, member));
            *records++ = requantiser(own.bias, own.unit / sqrt(ldexp(combined.unit, -shift)), 0);
        }
    } else {
        for (int member = 1; member < layer->members; member++) {
            Sum own = sum_of(layer, layer_row(layer, group, channel, member));
            *records++ = requantiser(own.bias, own.unit / combined.unit, -combined.bias);
        }
    }
    *records = last_record(&node->format, combined, gain, offset);
}

static uint8_t *grow(GByteArray *packed, int64_t bytes) {
    guint start = packed->len;
    g_byte_array_set_size(packed, start + (guint)bytes);
    return memset(packed->data + start, 0, (size_t)bytes);
}

static void pack_dot(GByteArray *packed, const Layer *layer, const Dot *dot, const Round *round,
                     int64_t row) {
    uint8_t *bytes = grow(packed, dot->bytes);
    const int16_t *values = &layer->node->weights.values[row * node_weight_columns(layer->node)];
    int weight_bytes = gpnpu_type_bytes(layer->weight_type);
    int64_t across = round->shape.block.taps[COLUMNS];
    for (guint tap = 0; tap < dot->tap_offsets->len; tap++) {
        int64_t whole_tap = (round->tap[ROWS] + tap / across) * layer->taps[COLUMNS] +
                            round->tap[COLUMNS] + tap % across;
        const int16_t *weights = &values[whole_tap * layer->depth + round->depth];
        uint8_t *target = bytes + g_array_index(dot->tap_offsets, int64_t, tap);
        for (int64_t channel = dot->band.first; channel < dot->band.end; channel++) {
            isa_store_element(target, layer->weight_type, weights[channel]);
            target += (ptrdiff_t)weight_bytes * layer->digits;
        }
    }
}

static void pack_record(GByteArray *packed, const Layer *layer, int64_t group, int64_t channel,
                        int first, int count) {
    IsaRequantiser records[MAX_RECORDS];
    make_records(layer, group, channel, records);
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
            int member = sum / layer->digits;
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
            for (int member = 0; member < layer->members; member++)
                pack_dot(packed, layer, &dots.members[member], &whole,
                         layer_row(layer, group, channel, member));
            grow(packed, round_up(dots.bytes, WORD_BYTES) - dots.bytes);
        }
    }
}

void pack_records(GByteArray *packed, const Layer *layer) {
    for (int64_t group = 0; group < layer->groups; group++) {
        for (int64_t channel = 0; channel < layer->channels; channel++)
            pack_record(packed, layer, group, channel, 0, 1);
    }
}
