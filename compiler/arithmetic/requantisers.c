/* Members that are combined by their maximum are first brought to the units of the first, less its
 * bias; the requantiser after the maximum then adds that bias and applies the scales, the gain and
 * the offset. */
#include "compiler/arithmetic/requantisers.h"

#include "compiler/arithmetic/fixed.h"

enum { WORD_BITS = 32 };

static int64_t result_channels(const Node *node) {
    return node->shape.extents[node->shape.rank - 1];
}

static int common_shift(const Node *node);

Epilogue epilogue_of(const Arithmetic *arithmetic, const Node *node) {
    const Product *product = &node->product;
    const GpnpuFormat *format = &node->format;
    Rounding rounding = arithmetic_rounding(arithmetic, node);
    Epilogue epilogue = {
        .node = node,
        .weight_type = node->weights.values ? node->weights.type : node->inputs[1]->format.type,
        .members = (int)product->members,
        .squares = product->combination == COMBINE_SQUARES,
        .first_prepared = product->combination != COMBINE_SQUARES,
        /* A product has up to 62 bits, and the sum of the members' must stay under 2^31. */
        .square_shift = product->members < 4 ? 33 : 34,
        .settles_ties = rounding.tie_bits > 0,
        .rounding = {gpnpu_format_encode(format, product->low),
                     gpnpu_format_encode(format, product->high), rounding.by_model}};
    g_assert(epilogue.members <= PRODUCT_MAX_MEMBERS);
    bool is_wide = node->inputs[0]->format.type == GPNPU_I32;
    epilogue.digits = is_wide ? WORD_BITS / 8 / gpnpu_type_bytes(epilogue.weight_type) : 1;
    epilogue.requantiser_count = epilogue.members + epilogue.squares + epilogue.settles_ties;
    epilogue.shift = epilogue.squares || epilogue.settles_ties ? 0 : common_shift(node);

    Subject subject =
        subject_within(arithmetic_subject(arithmetic, node), format, product->low, product->high);
    epilogue.watch =
        subject_watch(subject, format->scale, epilogue.rounding.low, epilogue.rounding.high);
    /* At the end of its word, a step of a member moves its square by two parts in 2^31. */
    if (epilogue.squares)
        epilogue.member_watch =
            subject_watch((Subject){node, subject.above, subject.above},
                          ldexp(format_magnitude(format), 2 - WORD_BITS), INT32_MIN, INT32_MAX);
    return epilogue;
}

int64_t epilogue_member_row(const Epilogue *epilogue, int64_t row, int member) {
    const Node *node = epilogue->node;
    int64_t pitch = result_channels(node);
    int coarsest = 0;
    for (int other = 1; other < epilogue->members && !epilogue->squares; other++)
        if (node->weights.scales[row + other * pitch] >
            node->weights.scales[row + coarsest * pitch])
            coarsest = other;
    g_assert(epilogue->members > 0);
    return row + (member + coarsest) % epilogue->members * pitch;
}

GpnpuType epilogue_digit_type(const Epilogue *epilogue, int digit) {
    if (epilogue->digits == 1)
        return epilogue->node->inputs[0]->format.type;
    if (digit + 1 == epilogue->digits)
        return epilogue->weight_type;
    return epilogue->weight_type == GPNPU_I8 ? GPNPU_U8 : GPNPU_U16;
}

int epilogue_digit_shift(const Epilogue *epilogue, int digit) {
    int bits = WORD_BITS / epilogue->digits, excess_bits = digit * bits - DIGITS_DROPPED_BITS;
    return excess_bits > 0 ? excess_bits : -bits;
}

static IsaRequantiser requantiser(double bias, double factor, double offset) {
    const GpnpuFormat word = gpnpu_format_plain(GPNPU_I32, 1);
    IsaRequantiser by = requantiser_scaling(factor);
    by.bias = gpnpu_format_encode(&word, bias);
    by.offset = gpnpu_format_encode(&word, offset);
    return by;
}

/* A dot product is unit * (sum + bias). */
typedef struct {
    double unit, bias;
} Sum;

static double unit_of(const Node *node, int64_t row) {
    const GpnpuFormat *input = &node->inputs[0]->format;
    return ldexp(input->scale, input->type == GPNPU_I32 ? DIGITS_DROPPED_BITS : 0) *
           (node->weights.values ? node->weights.scales[row] : node->inputs[1]->format.scale);
}

static Sum sum_of(const Node *node, int64_t row) {
    const GpnpuFormat *input = &node->inputs[0]->format;
    double coarseness = input->type == GPNPU_I32 ? 1 << DIGITS_DROPPED_BITS : 1;
    Sum sum = {.unit = unit_of(node, row)};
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
static IsaRequantiser last_requantiser(const GpnpuFormat *format, Sum sum, double gain,
                                       double offset) {
    double factor = gain * sum.unit / format->scale;
    double steps = offset / format->scale;
    double fraction = steps - rint(steps);
    if (fabs(fraction) < ldexp(fabs(factor), 24))
        sum.bias += fraction / factor;
    return requantiser(sum.bias, factor, rint(steps) + format->zero_point);
}

static double gain_of(const Node *node, int64_t row) {
    return node->product.gain ? node->product.gain[row % result_channels(node)] : 1;
}

int requantiser_spare_bits(const GpnpuFormat *format) {
    return WORD_BITS - 2 - 8 * gpnpu_type_bytes(format->type);
}

static double ratio_of(const Node *node, int64_t row) {
    return unit_of(node, row) * gain_of(node, row) / node->format.scale;
}

/* Settling costs every channel a cycle. Among many scales some are near a simple fraction by
 * chance, so a few such channels do not call for it. Nor does a ratio that a multiplier holds
 * exactly. */
int product_tie_bits(const Node *node) {
    const int64_t least_share = 8;
    int64_t rows = node_weight_rows(node), tied = 0;
    for (int64_t row = 0; row < rows && node->product.combination != COMBINE_SQUARES; row++) {
        double ratio = ratio_of(node, row);
        int bits = tie_bits_for(ratio, &node->format);
        tied += bits && ldexp(ratio, bits) != rint(ldexp(ratio, bits));
    }
    return tied && tied * least_share >= rows ? requantiser_spare_bits(&node->format) : 0;
}

/* The greatest shift at which every row's multiplier fits. */
static int common_shift(const Node *node) {
    double greatest = 0;
    for (int64_t row = node_weight_rows(node); row-- > 0;)
        greatest = fmax(greatest, fabs(ratio_of(node, row)));
    return requantiser_scaling(greatest).shift;
}

/* Takes the shift that all rows share, if no result then moves by more than 1/4096 of a step. */
static void share_shift(const Epilogue *epilogue, IsaRequantiser *by) {
    const double most_error = 0x1p-12;
    const GpnpuFormat *format = &epilogue->node->format;
    if (!epilogue->shift || by->shift <= epilogue->shift || !by->multiplier)
        return;
    int dropped = by->shift - epilogue->shift;
    int32_t coarse = (int32_t)isa_round_shift(by->multiplier, dropped);
    double steps = fmin(fmax((double)format->high - by->offset, (double)by->offset - format->low),
                        fabs(ldexp(by->multiplier, WORD_BITS - 1 - by->shift)));
    if (fabs(ldexp(coarse, dropped) / by->multiplier - 1) * steps > most_error)
        return;
    by->multiplier = coarse;
    by->shift = epilogue->shift;
}

/* Rounds to a few bits of fraction, and then to none. */
static void settle_ties(const Node *node, int64_t row, IsaRequantiser *both) {
    int bits = tie_bits_for(ratio_of(node, row), &node->format);
    bits = MIN(bits ? bits : requantiser_spare_bits(&node->format), both[0].shift);
    both[1] = (IsaRequantiser){.multiplier = 1, .shift = bits, .offset = both[0].offset};
    both[0].shift -= bits;
    both[0].offset = 0;
}

void epilogue_requantisers(const Epilogue *epilogue, int64_t row, IsaRequantiser *requantisers) {
    const Node *node = epilogue->node;
    double gain = gain_of(node, row);
    double offset = node->product.offset ? node->product.offset[row % result_channels(node)] : 0;
    int64_t first_row = epilogue_member_row(epilogue, row, 0);
    Sum combined = sum_of(node, first_row);
    int shift = epilogue->square_shift;
    if (epilogue->squares) {
        /* One square at its greatest just reaches the top of the output's format. */
        double steps = ldexp(node->format.high + 1.0, shift - 62);
        combined = (Sum){.unit = steps * node->format.scale / (gain != 0 ? fabs(gain) : 1)};
    }
    for (int member = epilogue->first_prepared; member < epilogue->members; member++) {
        Sum own = sum_of(node, epilogue_member_row(epilogue, row, member));
        *requantisers++ =
            epilogue->squares
                ? requantiser(own.bias, own.unit / sqrt(ldexp(combined.unit, -shift)), 0)
                : requantiser(own.bias, own.unit / combined.unit, -combined.bias);
    }
    *requantisers = last_requantiser(&node->format, combined, gain, offset);
    share_shift(epilogue, requantisers);
    if (epilogue->settles_ties)
        settle_ties(node, first_row, requantisers);
}
