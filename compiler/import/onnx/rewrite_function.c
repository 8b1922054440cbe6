/* Functions of single elements that the graph has no map for: the rarer trigonometric ones, and
 * those of bits. */
#include "compiler/import/onnx/rewrite.h"

static Value *rewrite_tan(Call *call) {
    Value *sine = value_unary(MAP_SIN, call_input(call, 0));
    return value_binary(MAP_DIV, sine, value_unary(MAP_COS, call_input(call, 0)));
}

/* The angle of the point (x, y), for x >= 0. A straight line guesses it to within 0.08, and adding
 * the tangent of the error leaves a third of its cube. */
static Value *angle_of(const Value *x, const Value *y) {
    Value *rise = value_binary(MAP_DIV, y, value_add(x, value_unary(MAP_ABS, y)));
    Value *run = value_affine(value_unary(MAP_ABS, rise), -1, 1);
    Value *angle = value_with(MAP_MUL, rise, G_PI_2);
    for (int round = 0; round < 2; round++) {
        Value *sine = value_unary(MAP_SIN, angle);
        Value *cosine = value_unary(MAP_COS, angle);
        Value *across = value_multiply(rise, cosine);
        across = value_binary(MAP_SUB, across, value_multiply(run, sine));
        Value *along = value_multiply(run, cosine);
        along = value_add(along, value_multiply(rise, sine));
        angle = value_add(angle, value_binary(MAP_DIV, across, along));
    }
    return angle;
}

static Value *rewrite_atan(Call *call) {
    return angle_of(value_scalar(call->importer, ELEMENT_FLOAT, 1), call_input(call, 0));
}

static Value *rewrite_asin(Call *call) {
    Value *x = call_input(call, 0);
    return angle_of(value_unary(MAP_SQRT, value_affine(value_square(x), -1, 1)), x);
}

static Value *rewrite_acos(Call *call) {
    return value_affine(rewrite_asin(call), -1, G_PI_2);
}

static Value *rewrite_cosh(Call *call) {
    Value *rising = value_unary(MAP_EXP, call_input(call, 0));
    Value *falling = value_unary(MAP_EXP, value_unary(MAP_NEG, call_input(call, 0)));
    return value_with(MAP_MUL, value_add(rising, falling), 0.5);
}

/* The difference of the two powers would cancel near 0. */
static Value *rewrite_sinh(Call *call) {
    Value *cosine = rewrite_cosh(call);
    return value_multiply(cosine, value_unary(MAP_TANH, call_input(call, 0)));
}

static Value *area_of(const Value *size, double offset) {
    Value *root = value_unary(MAP_SQRT, value_with(MAP_ADD, value_square(size), offset));
    return value_unary(MAP_LOG, value_add(size, root));
}

static Value *rewrite_asinh(Call *call) {
    Value *area = area_of(value_unary(MAP_ABS, call_input(call, 0)), 1);
    return value_multiply(area, rewrite_sign(call));
}

static Value *rewrite_acosh(Call *call) {
    return area_of(call_input(call, 0), -1);
}

static Value *rewrite_atanh(Call *call) {
    Value *above = value_unary(MAP_LOG, value_with(MAP_ADD, call_input(call, 0), 1));
    Value *below = value_unary(MAP_LOG, value_affine(call_input(call, 0), -1, 1));
    return value_with(MAP_MUL, value_binary(MAP_SUB, above, below), 0.5);
}

static Value *integer_input(const Call *call, int index) {
    if (!value_is_integral(call_input(call, index)))
        CALL_INVALID(call, "input %d must be integers", index + 1);
    return call_input(call, index);
}

/* 1, 2, 4... */
static Value *powers_of_two(Importer *importer, int count) {
    int64_t powers[64];
    for (int bit = 0; bit < count; bit++)
        powers[bit] = INT64_C(1) << bit;
    return value_from_integers(importer, SHAPE(count), powers);
}

static Value *differ(const Value *x, const Value *y) {
    return value_not(value_binary(MAP_EQUAL, x, y));
}

typedef struct {
    Value *sign, *others; /* the others lie along a further axis */
} Bits;

static Bits bits_of(const Value *x, const Value *powers) {
    Value *sign = value_with(MAP_LESS, x, 0);
    Value *size = value_select(sign, value_reverse_order(x), x);
    Value *shifted = value_binary(MAP_DIV, value_unsqueeze(size, x->shape.rank), powers);
    Value *ones = value_with(MAP_REMAINDER, shifted, 2);
    return (Bits){sign, differ(ones, value_unsqueeze(sign, x->shape.rank))};
}

static Value *combine_bits(MapFunction function, const Value *x, const Value *y) {
    Value *bits = function == MAP_EQUAL ? differ(x, y) : value_binary(function, x, y);
    return value_cast(bits, ELEMENT_INT64);
}

static Value *rewrite_bitwise(Call *call) {
    MapFunction function = (MapFunction)call->row->variant;
    Value *x = integer_input(call, 0);
    Value *y = integer_input(call, 1);
    int most = value_is_constant(x) && value_is_constant(y) ? 63 : 31;
    int count = MIN(element_info(x->type)->bits, most);
    Value *powers = powers_of_two(call->importer, count);
    Bits left = bits_of(x, powers);
    Bits right = bits_of(y, powers);
    Value *terms = value_multiply(combine_bits(function, left.others, right.others), powers);
    unsigned last = 1U << (terms->shape.rank - 1);
    Value *sum = value_drop_axes(value_reduce(REDUCE_SUM, terms, last), last);
    Value *sign = combine_bits(function, left.sign, right.sign);
    return value_cast(value_add(sum, value_with(MAP_MUL, sign, -(double)(UINT64_C(1) << count))),
                      x->type);
}

static Value *rewrite_bitwise_not(Call *call) {
    Value *x = integer_input(call, 0);
    const ElementInfo *info = element_info(x->type);
    if (info->low == 0 && info->bits > 16)
        CALL_UNSUPPORTED(call, "its results are beyond int32, in which the device computes");
    return value_binary(MAP_SUB,
                        value_scalar(call->importer, x->type, (double)(info->low + info->high)), x);
}

/* In two steps, so that each factor is within int32. */
static Value *rewrite_shift(Call *call) {
    Value *x = integer_input(call, 0);
    Value *distance = value_cast(integer_input(call, 1), ELEMENT_INT64);
    bool left = call_choice(call, "direction", CHOICES("RIGHT", "LEFT"));
    int bits = element_info(x->type)->bits;
    int most = MIN(bits, 16);
    Value *y = value_cast(x, ELEMENT_INT64);
    for (int done = 0; done < MIN(bits, 32); done += most) {
        Value *step = value_clamp(value_with(MAP_SUB, distance, done), 0, most);
        Value *factor = value_index(powers_of_two(call->importer, most + 1), 0, step);
        /* A factor of 2^16 leaves nothing of a uint16, and might overflow on the way. */
        if (left && bits == 16)
            factor = value_with(MAP_REMAINDER, factor, 1 << 16);
        y = value_binary(left ? MAP_MUL : MAP_DIV, y, factor);
    }
    return bits <= 16 ? value_convert(y, x->type) : value_cast(y, x->type);
}

const Operator onnx_function_operators[] = {
    {"Acos", rewrite_acos, 0, "", ""},
    {"Acosh", rewrite_acosh, 0, "", ""},
    {"Asin", rewrite_asin, 0, "", ""},
    {"Asinh", rewrite_asinh, 0, "", ""},
    {"Atan", rewrite_atan, 0, "", ""},
    {"Atanh", rewrite_atanh, 0, "", ""},
    {"BitShift", rewrite_shift, 0, "direction", ""},
    {"BitwiseAnd", rewrite_bitwise, MAP_MIN, "", ""},
    {"BitwiseNot", rewrite_bitwise_not, 0, "", "Not of uint32 or uint64."},
    {"BitwiseOr", rewrite_bitwise, MAP_MAX, "", ""},
    {"BitwiseXor", rewrite_bitwise, MAP_EQUAL, "", ""},
    {"Cosh", rewrite_cosh, 0, "", ""},
    {"Sinh", rewrite_sinh, 0, "", ""},
    {"Tan", rewrite_tan, 0, "", ""},
    {0},
};
