/* Operators that make constants, rearrange a tensor in a way that is known when compiling, or run
 * other subgraphs. */
#include "compiler/import/reduce.h"
#include "compiler/import/tflite/rewrite.h"

static Value *rewrite_cast(Call *call) {
    return value_convert(call_input(call, 0), call->declared_outputs[0]->type);
}

static Value *rewrite_shape(Call *call) {
    const GpnpuShape *shape = &call_input(call, 0)->shape;
    return value_from_integers(call->importer, SHAPE(shape->rank), shape->extents);
}

static Value *rewrite_rank(Call *call) {
    return value_scalar(call->importer, ELEMENT_INT32, call_input(call, 0)->shape.rank);
}

static Value *rewrite_common_shape(Call *call) {
    GpnpuShape shape = call_input_shape(call, 0);
    GpnpuShape other = call_input_shape(call, 1);
    if (!shape_broadcast(&shape, &other, &shape))
        CALL_INVALID(call, "its shapes do not broadcast");
    return value_from_integers(call->importer, SHAPE(shape.rank), shape.extents);
}

/* The variant is the input that holds the shape. */
static Value *rewrite_broadcast(Call *call) {
    GpnpuShape shape = call_input_shape(call, call->row->variant);
    return value_broadcast(call_input(call, 1 - call->row->variant), &shape);
}

static Value *rewrite_zeros_like(Call *call) {
    const Value *x = call_input(call, 0);
    return value_fill(call->importer, &x->shape, x->type, 0);
}

/* Old files have the shape as an option, where a lone 0 means a scalar. */
static Value *rewrite_reshape(Call *call) {
    const Value *list = call_optional(call, 1);
    if (list && list->shape.rank == 1 && value_is_integral(list))
        return value_reshape_inferring(call_input(call, 0), call_input_shape(call, 1));
    Integers extents = call_integers(call, "shape", NO_INPUT);
    GpnpuShape shape = {0};
    for (int64_t axis = 0; axis < extents.count && (extents.count > 1 || extents.values[0]); axis++)
        importer_append_axis(call->importer, &shape, extents.values[axis]);
    return value_reshape_inferring(call_input(call, 0), shape);
}

static Value *rewrite_expand(Call *call) {
    Value *x = call_input(call, 0);
    return value_unsqueeze(x, call_axis(call, call_input_integer(call, 1), x->shape.rank + 1));
}

static Value *rewrite_pack(Call *call) {
    int axis = call_axis(call, call_integer(call, "axis", 0), call_input(call, 0)->shape.rank + 1);
    Value **parts = importer_scratch(call->importer, call->input_count, sizeof(Value *));
    for (int index = 0; index < call->input_count; index++) {
        int rank = call_input(call, 0)->shape.rank;
        parts[index] = value_unsqueeze(call_input_of_rank(call, index, rank, rank), axis);
    }
    return value_concat(axis, call->input_count, parts);
}

static Value *rewrite_unpack(Call *call) {
    Value *x = call_input(call, 0);
    int axis = call_axis(call, call_integer(call, "axis", 0), x->shape.rank);
    if (x->shape.extents[axis] != call->output_count)
        CALL_INVALID(call, "it must have an output for each part");
    for (int index = 0; index < call->output_count; index++)
        call_set_output(call, index, value_pick(x, axis, index));
    return call->outputs[0];
}

static Value *rewrite_split(Call *call) {
    Value *x = call_input(call, 1);
    return call_split(call, x, call_axis(call, call_input_integer(call, 0), x->shape.rank),
                      (Integers){0});
}

/* One size may be -1, for what the others leave. */
static Value *rewrite_split_by_sizes(Call *call) {
    Value *x = call_input(call, 0);
    int axis = call_axis(call, call_input_integer(call, 2), x->shape.rank);
    int64_t *sizes = value_integers(value_reshape(call_input(call, 1), SHAPE(call->output_count)));
    int64_t rest = x->shape.extents[axis];
    for (int index = 0; index < call->output_count; index++)
        rest -= MAX(call_bounded(call, "a size", sizes[index], -1), 0);
    for (int index = 0; index < call->output_count; index++)
        sizes[index] = sizes[index] == -1 ? rest : sizes[index];
    return call_split(call, x, axis, (Integers){call->output_count, sizes});
}

static Value *rewrite_reverse(Call *call) {
    Value *x = call_input(call, 0);
    unsigned axes = tflite_axes(call, 1, x->shape.rank);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes >> axis & 1)
            x = call_slice(call, x, axis, -1, INT64_MIN, -1);
    return x;
}

typedef struct {
    int64_t before[GPNPU_MAX_RANK], after[GPNPU_MAX_RANK];
} Margins;

/* From an input with a pair for each of `count` axes, from axis `first` on. */
static Margins read_margins(const Call *call, int index, int first, int count) {
    const int64_t *pairs = value_integers(value_reshape(call_input(call, index), SHAPE(count, 2)));
    Margins margins = {0};
    for (int axis = first; axis < first + count; axis++) {
        margins.before[axis] = call_bounded(call, "a pad", *pairs++, 0);
        margins.after[axis] = call_bounded(call, "a pad", *pairs++, 0);
    }
    return margins;
}

static Value *rewrite_pad(Call *call) {
    Value *x = call_input(call, 0);
    Margins margins = read_margins(call, 1, 0, x->shape.rank);
    PadSource source =
        call_integer(call, "symmetric", 0) ? PAD_SYMMETRIC : (PadSource)call->row->variant;
    const Value *number = call_optional(call, 2);
    return call_pad(call, x, source, margins.before, margins.after,
                    number ? number : tflite_zero(call));
}

static Value *rewrite_blocks(Call *call) {
    Value *x = call_input_of_rank(call, 0, 4, 4);
    int64_t block = call_bounded(call, "the block's size", call_integer(call, "block", 0), 1);
    return call->row->variant ? value_space_to_depth(x, block)
                              : value_depth_to_space(x, block, false);
}

/* The blocks' sizes along the axes behind the first. */
static GpnpuShape read_blocks(const Call *call) {
    GpnpuShape blocks = call_input_shape(call, 1);
    importer_reserve(call->importer, &blocks, false);
    if (blocks.rank >= call_input(call, 0)->shape.rank || gpnpu_shape_elements(&blocks) == 0)
        CALL_INVALID(call, "blocks of %s do not suit it",
                     importer_shape_text(call->importer, &blocks));
    return blocks;
}

/* The first axis of the blocks ends up varying most slowly in the batch, so it is moved last. */
static Value *rewrite_space_to_batch(Call *call) {
    GpnpuShape blocks = read_blocks(call);
    Margins margins = read_margins(call, 2, 1, blocks.rank);
    Value *x = call_pad(call, call_input(call, 0), PAD_CONSTANT, margins.before, margins.after,
                        tflite_zero(call));
    for (int axis = blocks.rank; axis >= 1; axis--) {
        int64_t block = blocks.extents[axis - 1];
        GpnpuShape split =
            value_shape_replacing(x, axis, SHAPE(x->shape.extents[axis] / block, block));
        GpnpuShape result = x->shape;
        result.extents[0] *= block;
        result.extents[axis] /= block;
        x = value_reshape(value_move_axis(value_reshape(x, &split), axis + 1, 0), &result);
    }
    return x;
}

static Value *rewrite_batch_to_space(Call *call) {
    GpnpuShape blocks = read_blocks(call);
    Margins crops = read_margins(call, 2, 1, blocks.rank);
    Value *x = call_input(call, 0);
    for (int axis = 1; axis <= blocks.rank; axis++) {
        int64_t block = blocks.extents[axis - 1];
        GpnpuShape split = value_shape_replacing(x, 0, SHAPE(block, x->shape.extents[0] / block));
        GpnpuShape result = x->shape;
        result.extents[0] /= block;
        result.extents[axis] *= block;
        x = value_reshape(value_move_axis(value_reshape(x, &split), 0, axis + 1), &result);
        x = call_slice(call, x, axis, crops.before[axis],
                       MAX(result.extents[axis] - crops.after[axis], 0), 1);
    }
    return x;
}

/* The reader has made the variable's latest value the input. One that has none yet holds zeros. */
static Value *rewrite_read_variable(Call *call) {
    return call_optional(call, 0)
               ? call_input(call, 0)
               : value_broadcast(tflite_zero(call), &call->declared_outputs[0]->port.shape);
}

static Value *take_results(Call *call, Value **results) {
    memcpy(call->outputs, results, (size_t)call->output_count * sizeof(Value *));
    return results[0];
}

static Value *rewrite_composite(Call *call) {
    return take_results(
        call, call_subgraph(call, "body", call->input_count, call->inputs, call->output_count));
}

static Value *rewrite_while(Call *call) {
    int count = call->input_count;
    if (count != call->output_count)
        CALL_INVALID(call, "it needs an output for each input");
    Value **carried = call->inputs;
    while (value_integers(
        value_reshape(call_subgraph(call, "condition", count, carried, 1)[0], SHAPE_SCALAR))[0])
        carried = call_subgraph(call, "body", count, carried, count);
    return take_results(call, carried);
}

const Operator tflite_shape_operators[] = {
    {"BATCH_TO_SPACE_ND", rewrite_batch_to_space, 0, "", ""},
    {"BROADCAST_ARGS", rewrite_common_shape, 0, "", ""},
    {"BROADCAST_TO", rewrite_broadcast, 1, "", ""},
    {"CAST", rewrite_cast, 0, "", ""},
    {"DENSIFY", rewrite_identity, 0, "", ""},
    {"DEPTH_TO_SPACE", rewrite_blocks, false, "block", ""},
    {"EXPAND_DIMS", rewrite_expand, 0, "", ""},
    {"FILL", rewrite_broadcast, 0, "", ""},
    {"IF", NULL, 0, "then_branch:g else_branch:g", ""},
    {"MIRROR_PAD", rewrite_pad, PAD_REFLECT, "symmetric:b", ""},
    {"PACK", rewrite_pack, 0, "- axis", ""},
    {"PAD", rewrite_pad, PAD_CONSTANT, "", ""},
    {"PADV2", rewrite_pad, PAD_CONSTANT, "", ""},
    {"RANGE", rewrite_range, 0, "", ""},
    {"RANK", rewrite_rank, 0, "", ""},
    {"READ_VARIABLE", rewrite_read_variable, 0, "",
     "with `VAR_HANDLE`, `ASSIGN_VARIABLE` and `CALL_ONCE`"},
    {"RESHAPE", rewrite_reshape, 0, "shape:l", ""},
    {"REVERSE_V2", rewrite_reverse, 0, "", ""},
    {"SHAPE", rewrite_shape, 0, "", ""},
    {"SPACE_TO_BATCH_ND", rewrite_space_to_batch, 0, "", ""},
    {"SPACE_TO_DEPTH", rewrite_blocks, true, "block", ""},
    {"SPLIT", rewrite_split, 0, "", ""},
    {"SPLIT_V", rewrite_split_by_sizes, 0, "", ""},
    {"SQUEEZE", rewrite_squeeze, 0, "axes:l", ""},
    {"STABLEHLO_COMPOSITE", rewrite_composite, 0, "- body:g", ""},
    {"TILE", rewrite_tile, 0, "", ""},
    {"TRANSPOSE", rewrite_transpose, 0, "", ""},
    {"UNPACK", rewrite_unpack, 0, "- axis", ""},
    {"WHILE", rewrite_while, 0, "condition:g body:g", "unrolled, so its count must be known"},
    {"ZEROS_LIKE", rewrite_zeros_like, 0, "", ""},
    {0},
};
