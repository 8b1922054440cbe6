/* ONNX Runtime's weights of a few bits, with a scale for each block. They are most of a language
 * model, so they are decoded in place, and not by the algebra of values. */
#include "compiler/import/onnx/rewrite.h"

/* Where both operators have these inputs. */
enum { SCALES = 2, ZERO_POINTS, BLOCK_OF_COLUMN, BIAS };

/* Numbers in a scratch list, which have a scale for each block along `axis`. */
typedef struct {
    GpnpuShape shape;
    float *numbers;
    int axis;
    bool is_unsigned;
} Packed;

static int64_t bits_of(const Call *call) {
    int64_t bits = call_integer(call, "bits", 4);
    if (bits != 2 && bits != 4 && bits != 8)
        CALL_INVALID(call, "its numbers must have 2, 4 or 8 bits");
    return bits;
}

static int64_t block_of(const Call *call) {
    return call_bounded(call, "block_size", call_integer(call, "block_size", 128), 1);
}

/* Known bytes as the first `count` numbers along the last axis, low bits first. */
static Packed unpack(const Call *call, const Value *bytes, int64_t count) {
    int last = call_axis(call, -1, bytes->shape.rank);
    int64_t bits = bits_of(call), row_bytes = bytes->shape.extents[last];
    if (count * bits > row_bytes * 8 || bytes->type != ELEMENT_UINT8)
        CALL_INVALID(call, "its bytes do not hold as many numbers as it needs");
    Packed packed = {value_shape_replacing(bytes, last, SHAPE(count)), .axis = last,
                     .is_unsigned = true};
    importer_reserve(call->importer, &packed.shape, false);
    float *next = packed.numbers =
        importer_scratch(call->importer, gpnpu_shape_elements(&packed.shape), sizeof(float));
    const float *row = value_reals(bytes);
    for (int64_t left = value_span(bytes, 0, last); left-- > 0; row += row_bytes)
        for (int64_t bit = 0; bit < count * bits; bit += bits)
            *next++ = (float)((int)row[bit >> 3] >> (bit & 7) & ((1 << bits) - 1));
    return packed;
}

/* One for each scale. Those of bytes are packed like them, and in the middle by default. */
static const float *read_zero_points(const Call *call, const Packed *data, const Value *scales) {
    Value *given = call_optional(call, ZERO_POINTS);
    if (!given)
        given = value_fill(call->importer, &scales->shape, ELEMENT_FLOAT,
                           data->is_unsigned ? 1 << (bits_of(call) - 1) : 0);
    if (given->type != ELEMENT_UINT8)
        return value_reals(value_reshape(given, &scales->shape));
    int last = scales->shape.rank - 1;
    given = value_reshape_inferring(given, *SHAPE(value_span(scales, 0, last), -1));
    return unpack(call, given, scales->shape.extents[last]).numbers;
}

/* The block of each index along the axis. */
static const int64_t *find_blocks(const Call *call, int64_t extent, int64_t block_count) {
    if (!call_optional(call, BLOCK_OF_COLUMN))
        return value_integers(
            value_with(MAP_DIV, value_count_up(call->importer, extent), (double)block_of(call)));
    Value *given =
        call_slice(call, call_input_of_rank(call, BLOCK_OF_COLUMN, 1, 1), 0, 0, extent, 1);
    return value_integers(call_indices(call, value_reshape(given, SHAPE(extent)), block_count));
}

static Value *dequantise(const Call *call, Packed data) {
    GpnpuShape grid = data.shape;
    int64_t extent = grid.extents[data.axis], block = block_of(call);
    int64_t block_count = grid.extents[data.axis] = (extent + block - 1) / block;
    Value *scales = value_reshape(call_input(call, SCALES), &grid);
    const float *steps = value_reals(scales), *zeros = read_zero_points(call, &data, scales);
    const int64_t *blocks = find_blocks(call, extent, block_count);
    int64_t inner = value_span(scales, data.axis + 1, grid.rank);
    float *next = data.numbers;
    for (int64_t outer = 0; outer < value_span(scales, 0, data.axis); outer++)
        for (int64_t index = 0; index < extent; index++)
            for (int64_t at = (outer * block_count + blocks[index]) * inner, left = inner;
                 left-- > 0; at++, next++)
                *next = (*next - zeros[at]) * steps[at];
    return value_from_reals(call->importer, &data.shape, data.numbers);
}

static Value *rewrite_block_matmul(Call *call) {
    int64_t rows = call_bounded(call, "N", call_integer(call, "N", 0), 1);
    int64_t columns = call_bounded(call, "K", call_integer(call, "K", 0), 1);
    Value *bytes = value_reshape_inferring(call_input(call, 1), *SHAPE(rows, -1));
    Value *weights = dequantise(call, unpack(call, bytes, columns));
    const Value *zero_points = call_optional(call, ZERO_POINTS);
    if (bits_of(call) <= 4 && !call_optional(call, BLOCK_OF_COLUMN) &&
        (!zero_points || value_is_integral(zero_points)))
        weights->planes[PLANE_VALUE]->block = block_of(call);
    return value_linear(call_input(call, 0), weights, call_optional(call, BIAS));
}

static Value *rewrite_block_gather(Call *call) {
    Value *stored = call_input_of_rank(call, 0, 1, GPNPU_MAX_RANK);
    int rank = stored->shape.rank;
    if (call->input_count > BLOCK_OF_COLUMN)
        CALL_INVALID(call, "it has more than four inputs");
    Packed data = stored->type == ELEMENT_UINT8
                      ? unpack(call, stored, stored->shape.extents[rank - 1] * 8 / bits_of(call))
                      : (Packed){stored->shape, .numbers = value_reals(stored)};
    data.axis = call_axis(call, call_integer(call, "quantize_axis", 1), rank);
    Value *table = dequantise(call, data);
    int axis = call_axis(call, call_integer(call, "gather_axis", 0), rank);
    return value_index(table, axis,
                       call_indices(call, call_input(call, 1), table->shape.extents[axis]));
}

const Operator onnx_block_operators[] = {
    {"GatherBlockQuantized", rewrite_block_gather, 0, "bits block_size gather_axis quantize_axis",
     "Known data and scales."},
    {"MatMulNBits", rewrite_block_matmul, 0, "K N accuracy_level bits block_size",
     "Known weights and scales."},
    {0},
};
