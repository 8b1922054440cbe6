/* Operators that read an image at positions that arrive at run time. Each works out its taps, the
 * pixels around every position and their weights, and gathers them. */
#include "compiler/import/onnx/rewrite.h"
#include "compiler/import/resample.h"

/* Both have one shape, whose last axis goes through the taps of one result. */
typedef struct {
    Value *indices, *weights;
} Taps;

static Value *is_between(const Value *x, double low, double high) {
    Value *above = value_not(value_with(MAP_LESS, x, low));
    Value *beyond = value_binary(MAP_LESS, value_scalar(x->importer, x->type, high), x);
    return value_binary(MAP_MIN, above, value_not(beyond));
}

static Value *cubic_weights(const Value *distance) {
    static const double a = -0.75;
    Value *near = value_multiply(value_affine(distance, a + 2, -(a + 3)), distance);
    near = value_with(MAP_ADD, value_multiply(near, distance), 1);
    Value *far = value_multiply(value_with(MAP_SUB, distance, 5), distance);
    far = value_affine(value_multiply(value_with(MAP_ADD, far, 8), distance), a, -4 * a);
    return value_select(value_with(MAP_LESS, distance, 1), near, far);
}

/* The indices may lie outside the image. */
static Taps taps_around(const Value *positions, int mode) {
    Importer *importer = positions->importer;
    positions = value_unsqueeze(positions, positions->shape.rank);
    if (mode == NEAREST)
        return (Taps){value_cast(value_unary(MAP_ROUND, positions), ELEMENT_INT64),
                      value_fill(importer, &positions->shape, ELEMENT_FLOAT, 1)};
    int radius = mode == CUBIC ? 2 : 1;
    Value *steps = value_with(MAP_SUB, value_count_up(importer, 2 * (int64_t)radius), radius - 1);
    Value *floors = value_unary(MAP_FLOOR, positions);
    Value *distance = value_unary(
        MAP_ABS, value_binary(MAP_SUB, value_binary(MAP_SUB, positions, floors), steps));
    Value *weights = mode == CUBIC ? cubic_weights(distance) : value_affine(distance, -1, 1);
    return (Taps){value_add(value_cast(floors, ELEMENT_INT64), steps), weights};
}

static Value *reflect(const Value *indices, int64_t extent, bool repeats_edge) {
    int64_t period = MAX(2 * (extent - !repeats_edge), 1);
    Value *phase =
        value_modulo(indices, value_from_integers(indices->importer, SHAPE_SCALAR, &period), true);
    return value_binary(MAP_MIN, phase, value_affine(phase, -1, (double)(period - repeats_edge)));
}

/* `grid` goes from -1 to 1 over an axis of `extent`. */
static Taps grid_taps(const Call *call, const Value *grid, int64_t extent) {
    enum { ZEROS, BORDER, REFLECTION };
    static const int modes[] = {LINEAR, LINEAR, NEAREST, CUBIC, CUBIC};
    int mode = modes[call_choice(call, "mode",
                                 CHOICES("linear", "bilinear", "nearest", "cubic", "bicubic"))];
    int padding = call_choice(call, "padding_mode", CHOICES("zeros", "border", "reflection"));
    bool aligns = call_integer(call, "align_corners", 0);
    double last = (double)extent - 1;
    Taps taps = taps_around(value_affine(grid, (last + !aligns) / 2, last / 2), mode);
    if (padding == ZEROS)
        taps.weights = value_multiply(taps.weights, is_between(taps.indices, 0, last));
    taps.indices = padding == REFLECTION ? reflect(taps.indices, extent, !aligns)
                                         : value_clamp(taps.indices, 0, last);
    return taps;
}

/* Pairs each of [N, P, A] with each of [N, P, B], to make [N, P, A * B]. */
static Value *pair_up(MapFunction function, const Value *outer, const Value *inner) {
    outer = value_unsqueeze(outer, 3);
    Value *pairs = value_binary(function, outer, value_unsqueeze(inner, 2));
    return value_reshape(
        pairs, SHAPE(pairs->shape.extents[0], pairs->shape.extents[1], value_span(pairs, 2, 4)));
}

/* Weighs the rows of [rows, R] that the taps name, and reduces each result's to [..., R]. */
static Value *apply_taps(const Value *table, Taps taps, Reduction reduction) {
    int rank = taps.indices->shape.rank;
    Value *rows = value_index(table, 0, taps.indices);
    Value *shares = value_multiply(rows, value_unsqueeze(taps.weights, rank));
    return value_pick(value_reduce(reduction, shares, 1U << (rank - 1)), rank - 1, 0);
}

static Value *rewrite_grid_sample(Call *call) {
    Value *x = call_input_of_rank(call, 0, 3, GPNPU_MAX_RANK);
    int last = x->shape.rank - 1;
    Value *grid = call_input_of_rank(call, 1, last + 1, last + 1);
    int64_t batch = x->shape.extents[0];
    GpnpuShape shape = grid->shape;
    shape.extents[last] = x->shape.extents[1];
    grid = value_reshape(grid, SHAPE(batch, value_span(grid, 1, last), last - 1));
    Taps taps = {value_ramp(call->importer, 0, 3, batch, 1),
                 value_fill(call->importer, SHAPE(1, 1, 1), ELEMENT_FLOAT, 1)};
    for (int axis = 2; axis <= last; axis++) {
        int64_t extent = call_bounded(call, "an extent of the image", x->shape.extents[axis], 1);
        Taps along = grid_taps(call, value_pick(grid, 2, last - axis), extent);
        taps.indices =
            pair_up(MAP_ADD, value_with(MAP_MUL, taps.indices, (double)extent), along.indices);
        taps.weights = pair_up(MAP_MUL, taps.weights, along.weights);
    }
    Value *pixels = value_merge_leading(value_move_axis(x, 1, last), last);
    return value_cast(
        value_move_axis(value_reshape(apply_taps(pixels, taps, REDUCE_SUM), &shape), last, 1),
        x->type);
}

/* The regions' bins along one axis. Each list is [regions, bins or 1, 1]. */
typedef struct {
    Value *starts, *size, *sample_count;
} Bins;

static Bins find_bins(const Call *call, int corner, int64_t count) {
    const Value *regions = call_input(call, 1);
    regions = value_reshape(regions, SHAPE(value_elements(regions) / 4, 4, 1));
    regions = value_with(MAP_MUL, regions, call_real(call, "spatial_scale", 1));
    bool is_centred = call->opset >= 16 && !call_choice(call, "coordinate_transformation_mode",
                                                        CHOICES("half_pixel", "output_half_pixel"));
    Value *start = value_slice(regions, 1, corner, 1, 1);
    Value *length = value_binary(MAP_SUB, value_slice(regions, 1, corner + 2, 1, 1), start);
    Bins bins = {.size = value_with(MAP_DIV, is_centred ? length : value_with(MAP_MAX, length, 1),
                                    (double)count)};
    Value *offsets = value_multiply(bins.size, value_ramp(call->importer, 1, 3, count, 1));
    bins.starts = value_add(value_with(MAP_SUB, start, is_centred ? 0.5 : 0), offsets);
    int64_t ratio =
        call_bounded(call, "sampling_ratio", call_integer(call, "sampling_ratio", 0), 0);
    bins.sample_count = ratio ? value_scalar(call->importer, ELEMENT_FLOAT, (double)ratio)
                              : value_unary(MAP_CEIL, bins.size);
    return bins;
}

/* Which samples of each bin to take. Where their number depends on the input, they are over half a
 * pixel apart, so that all those on the image, and one beyond each edge, are within a bound. */
static Value *samples_to_take(Bins bins, const Value *spacing, int64_t extent) {
    Importer *importer = spacing->importer;
    if (value_is_constant(bins.sample_count)) {
        Value *most = value_reduce(REDUCE_MAX, bins.sample_count,
                                   axis_range(0, bins.sample_count->shape.rank));
        return value_count_up(importer, MAX(value_integers(most)[0], 1));
    }
    Value *off_image = value_affine(bins.starts, -1, -1);
    Value *skipped = value_binary(MAP_DIV, off_image, value_with(MAP_MAX, spacing, 0.5));
    Value *first = value_with(MAP_MAX, value_with(MAP_SUB, value_unary(MAP_FLOOR, skipped), 1), 0);
    return value_add(first, value_count_up(importer, 2 * extent + 7));
}

/* [regions, bins, taps]. Samples past a bin's own number repeat its last, and weigh 0 in a mean. */
static Taps region_taps(Bins bins, int64_t extent, Reduction reduction) {
    Value *count = value_with(MAP_MAX, bins.sample_count, 1);
    Value *spacing = value_binary(MAP_DIV, bins.size, count);
    Value *samples = value_cast(samples_to_take(bins, spacing, extent), ELEMENT_FLOAT);
    Value *taken = value_binary(MAP_MIN, samples, value_with(MAP_SUB, count, 1));
    Value *positions =
        value_add(bins.starts, value_multiply(value_with(MAP_ADD, taken, 0.5), spacing));
    Value *counts =
        value_binary(MAP_LESS, reduction == REDUCE_SUM ? samples : taken, bins.sample_count);
    Value *share = value_cast(
        value_binary(MAP_MIN, counts, is_between(positions, -1, (double)extent)), ELEMENT_FLOAT);
    if (reduction == REDUCE_SUM)
        share = value_binary(MAP_DIV, share, count);
    Taps taps = taps_around(value_clamp(positions, 0, (double)extent - 1), LINEAR);
    GpnpuShape shape = *SHAPE(positions->shape.extents[0], positions->shape.extents[1],
                              value_span(taps.indices, 2, 4));
    taps.weights = value_reshape(value_multiply(taps.weights, value_unsqueeze(share, 3)), &shape);
    taps.indices = value_reshape(value_with(MAP_MIN, taps.indices, (double)extent - 1), &shape);
    return taps;
}

/* [sources, extent, other, C] becomes [regions, other, bins, C], from each region's own source. */
static Value *pool_regions(const Call *call, const Value *x, const Value *sources, bool is_height) {
    const char *name = is_height ? "output_height" : "output_width";
    int64_t count = call_bounded(call, name, call_integer(call, name, 1), 1);
    Reduction reduction =
        call_choice(call, "mode", CHOICES("avg", "max")) ? REDUCE_MAX : REDUCE_SUM;
    const int64_t *extents = x->shape.extents;
    Taps taps = region_taps(find_bins(call, is_height, count), extents[1], reduction);
    int64_t regions = taps.indices->shape.extents[0];
    Value *firsts =
        value_with(MAP_MUL, value_reshape(sources, SHAPE(regions, 1, 1)), (double)extents[1]);
    taps.indices = value_add(taps.indices, firsts);
    Value *lines = value_reshape(x, SHAPE(extents[0] * extents[1], extents[2] * extents[3]));
    Value *pooled = apply_taps(lines, taps, reduction);
    return value_move_axis(value_reshape(pooled, SHAPE(regions, count, extents[2], extents[3])), 1,
                           2);
}

/* No weight is negative, so even the greatest of their products can be found an axis at a time. */
static Value *rewrite_roi_align(Call *call) {
    Value *x = value_move_axis(call_input_of_rank(call, 0, 4, 4), 1, 3);
    if (value_elements(x) == 0 || value_elements(call_input(call, 1)) == 0)
        CALL_UNSUPPORTED(call, "its image or its regions have no elements");
    Value *y =
        pool_regions(call, x, call_indices(call, call_input(call, 2), x->shape.extents[0]), true);
    y = pool_regions(call, y, value_count_up(call->importer, y->shape.extents[0]), false);
    return value_move_axis(y, 3, 1);
}

/* Where the pixels of one axis lie, from -1 to 1. */
static Value *pixel_centres(const Call *call, int64_t count) {
    bool on_corners = call_integer(call, "align_corners", 0);
    double step = 2 / (double)MAX(count - on_corners, 1);
    Value *pixels = value_cast(value_count_up(call->importer, count), ELEMENT_FLOAT);
    return value_affine(pixels, step, on_corners ? -1 : step / 2 - 1);
}

static Value *rewrite_affine_grid(Call *call) {
    GpnpuShape size = call_input_shape(call, 1), grid = {0};
    int rank = (int)call_bounded(call, "the number of axes", size.rank - 2, 1);
    importer_append_axes(call->importer, &grid, &size, 2, size.rank);
    importer_append_axis(call->importer, &grid, 1);
    Value *coordinates[GPNPU_MAX_RANK];
    coordinates[rank] = value_fill(call->importer, &grid, ELEMENT_FLOAT, 1);
    for (int axis = 0; axis < rank; axis++)
        coordinates[rank - 1 - axis] = value_broadcast(
            value_align(pixel_centres(call, grid.extents[axis]), axis, rank + 1), &grid);
    Value *points = value_merge_leading(value_concat(rank, rank + 1, coordinates), rank);
    Value *moved = value_matmul(points, value_move_axis(call_input_of_rank(call, 0, 3, 3), 2, 1));
    GpnpuShape shape = *SHAPE(size.extents[0]);
    importer_append_axes(call->importer, &shape, &grid, 0, rank);
    importer_append_axis(call->importer, &shape, rank);
    return value_reshape(moved, &shape);
}

const Operator onnx_sample_operators[] = {
    {"AffineGrid", rewrite_affine_grid, 0, "align_corners", "Known size."},
    {"GridSample", rewrite_grid_sample, 0, "align_corners mode padding_mode", ""},
    {"RoiAlign", rewrite_roi_align, 0,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
     "Far less work with a sampling_ratio."},
    {0},
};
