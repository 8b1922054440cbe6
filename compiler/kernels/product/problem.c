/* Reads a piece of a conv or matmul task into the one form that the rest of the kernel works on. */
#include "compiler/kernels/product/product.h"

int64_t layer_result_row(const Layer *layer, int64_t group, int64_t channel) {
    return (layer->first_group + group) * layer->all_channels + layer->first_channel + channel;
}

int64_t layer_row(const Layer *layer, int64_t group, int64_t channel, int member) {
    return epilogue_member_row(&layer->epilogue, layer_result_row(layer, group, channel), member);
}

static bool has_bands(const Layer *layer) {
    return layer->constant && layer->groups == 1 && layer->taps[ROWS] * layer->taps[COLUMNS] == 1;
}

Band layer_band(const Layer *layer, int64_t first_channel, int64_t count, int member) {
    if (!has_bands(layer))
        return (Band){0, layer->depth};
    Band band = {layer->depth, 0};
    for (int64_t channel = first_channel; channel < first_channel + count; channel++) {
        const int16_t *row =
            &layer->node->weights.values[layer_row(layer, 0, channel, member) * layer->depth];
        int64_t first = 0, end = layer->depth;
        while (first < band.first && row[first] == 0)
            first++;
        while (end > band.end && row[end - 1] == 0)
            end--;
        band = (Band){first, end};
    }
    /* A sum must be started, so even a row of zeros keeps one product. */
    return band.first < band.end ? band : (Band){0, 1};
}

static void find_bands(Layer *layer, unsigned tuning) {
    for (int member = 0; member < layer->epilogue.members; member++) {
        layer->bands[member] = tuning & TUNE_SKIP_ZEROS
                                   ? layer_band(layer, 0, layer->channels, member)
                                   : (Band){0, layer->depth};
        for (int64_t channel = 0; channel < layer->channels; channel++) {
            Band own = layer_band(layer, channel, 1, member);
            layer->banded_depth += layer->groups * (own.end - own.first);
        }
    }
}

static Layer whole_layer(const Arithmetic *arithmetic, const Node *node) {
    const Product *product = &node->product;
    const GpnpuShape *weights = &node->inputs[1]->shape;
    bool conv = node->operation == OP_CONV;
    Layer layer = {
        .node = node,
        .depth = weights->extents[weights->rank - 1],
        .groups = conv ? product->groups : weights->extents[0],
        .channels = node->shape.extents[node->shape.rank - 1] / product->groups,
        .epilogue = epilogue_of(arithmetic, node),
        .input_bytes = gpnpu_type_bytes(node->inputs[0]->format.type),
        .output_bytes = gpnpu_type_bytes(node->format.type),
        .constant = node->weights.values != NULL,
    };
    layer.all_channels = layer.channels;
    for (int axis = 0; axis < IMAGE_AXES; axis++) {
        layer.taps[axis] = conv ? weights->extents[1 + axis] : 1;
        layer.stride[axis] = product->stride[axis];
        layer.dilation[axis] = product->dilation[axis];
        layer.pool[axis] = product->pool[axis];
    }
    return layer;
}

static Pitches image_pitches(const Operand *operand, int64_t channels_of_group) {
    const int64_t *strides = operand->stride_bytes;
    return (Pitches){.address = operand->address,
                     .image = strides[0],
                     .pixel = {strides[1], strides[2]},
                     .group = strides[3] * channels_of_group,
                     .channel = strides[3]};
}

static Pitches matrix_pitches(const Operand *operand) {
    const int64_t *strides = operand->stride_bytes;
    return (Pitches){.address = operand->address,
                     .group = strides[0],
                     .pixel = {0, strides[1]},
                     .channel = strides[2]};
}

static void cut_channels(Layer *layer, const Task *piece, int axis) {
    if (axis < piece->space.rank) {
        layer->channels = piece->space.extents[axis];
        layer->first_channel = piece->origin[axis];
    }
}

static void cut_groups(Layer *layer, const Task *piece, int axis) {
    layer->groups = piece->space.extents[axis];
    layer->first_group = piece->origin[axis];
}

static void read_conv(Problem *problem, const Task *piece) {
    Layer *layer = &problem->layers[0];
    if (layer->groups > 1)
        cut_groups(layer, piece, 3);
    else
        cut_channels(layer, piece, 3);
    problem->images = piece->space.extents[0];
    problem->pixels[ROWS] = piece->space.extents[1];
    problem->pixels[COLUMNS] = piece->space.extents[2];
    problem->input = image_pitches(&piece->inputs[0], layer->depth);
    problem->output = image_pitches(&piece->output, layer->all_channels);
    if (layer->constant)
        return;
    /* A piece is given all the weights, whichever channels it makes. */
    const Operand *weights = &piece->inputs[1];
    int64_t row_bytes =
        node_weight_columns(layer->node) * gpnpu_type_bytes(layer->epilogue.weight_type);
    problem->weights =
        (Pitches){.address = weights->address + layer_row(layer, 0, 0, 0) * row_bytes,
                  .group = layer->all_channels * row_bytes,
                  .channel = row_bytes};
}

static void read_matmul(Problem *problem, const Task *piece) {
    Layer *layer = &problem->layers[0];
    cut_groups(layer, piece, 0);
    cut_channels(layer, piece, 2);
    problem->images = problem->pixels[ROWS] = 1;
    problem->pixels[COLUMNS] = piece->space.extents[1];
    problem->input = matrix_pitches(&piece->inputs[0]);
    problem->output = matrix_pitches(&piece->output);
    if (layer->constant)
        return;
    const Operand *weights = &piece->inputs[1];
    problem->weights = (Pitches){.address = weights->address,
                                 .group = weights->stride_bytes[0],
                                 .channel = weights->stride_bytes[1]};
}

static bool is_pointwise_along(const Layer *layer, int axis) {
    return layer->taps[axis] == 1 && layer->pool[axis] == 1;
}

/* Fewer, longer axes fill the array better. */
static void merge_pixel_axes(Problem *problem) {
    Layer *layer = &problem->layers[0];
    if (!is_pointwise_along(layer, ROWS))
        return;
    int64_t *pixels = problem->pixels;
    bool input_runs_on = problem->input.pixel[ROWS] * layer->stride[ROWS] ==
                         problem->input.pixel[COLUMNS] * layer->stride[COLUMNS] * pixels[COLUMNS];
    bool output_runs_on =
        problem->output.pixel[ROWS] == problem->output.pixel[COLUMNS] * pixels[COLUMNS];
    /* An image that fits the array as it is keeps more DMA lanes busy that way. */
    bool fits =
        pixels[ROWS] <= problem->machine->pe_rows && pixels[COLUMNS] <= problem->machine->pe_cols;
    if (is_pointwise_along(layer, COLUMNS) && input_runs_on && output_runs_on && !fits) {
        pixels[COLUMNS] *= pixels[ROWS];
        pixels[ROWS] = 1;
    }
    if (pixels[ROWS] == 1) {
        pixels[ROWS] = problem->images;
        problem->images = layer->stride[ROWS] = 1;
        problem->input.pixel[ROWS] = problem->input.image;
        problem->output.pixel[ROWS] = problem->output.image;
    }
}

Problem problem_of(const GpnpuMachine *machine, unsigned tuning, const Task *piece) {
    Problem problem = {.machine = machine, .tuning = tuning, .layer_count = (int)piece->nodes->len};
    for (int index = 0; index < problem.layer_count; index++)
        problem.layers[index] =
            whole_layer(piece->arithmetic, g_ptr_array_index(piece->nodes, index));
    const Node *first = g_ptr_array_index(piece->nodes, 0);
    if (first->operation == OP_CONV)
        read_conv(&problem, piece);
    else
        read_matmul(&problem, piece);
    merge_pixel_axes(&problem);
    for (int index = 0; index < problem.layer_count; index++)
        find_bands(&problem.layers[index], tuning);
    return problem;
}

Block layer_block(const Problem *problem, int index, const Block *block) {
    if (index == 0)
        return *block;
    const Layer *layer = &problem->layers[index];
    return (Block){.tile = {block->tile[ROWS], block->tile[COLUMNS]},
                   .groups = 1,
                   .channels = layer->channels,
                   .taps = {1, 1},
                   .depth = layer->depth};
}

int64_t layer_positions(const Layer *layer) {
    return layer->pool[ROWS] * layer->pool[COLUMNS];
}

int layer_sums(const Layer *layer) {
    return layer->epilogue.members * layer->epilogue.digits;
}

int64_t block_outputs(const Block *block) {
    return block->tile[ROWS] * block->tile[COLUMNS] * block->groups * block->channels;
}
