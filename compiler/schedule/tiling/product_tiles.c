/* What a plan means for one iteration: how each operand lies in LRM, which PE takes which block,
 * and the transfers that follow from that. */
#include "compiler/schedule/tiling/product.h"

#include "isa/integer.h"

int plan_unit_axis(const Problem *problem, const Plan *plan) {
    return plan->dataflow == DATAFLOW_LOCAL && problem->layers[0].groups > 1 ? GROUPS : CHANNELS;
}

int64_t plan_chunks(const Problem *problem, const Plan *plan) {
    const Layer *layer = &problem->layers[0];
    return divide_up(layer->taps[ROWS], plan->block.taps[ROWS]) *
           divide_up(layer->taps[COLUMNS], plan->block.taps[COLUMNS]) *
           divide_up(layer->depth, plan->block.depth);
}

bool plan_skips_chunks(const Problem *problem, const Plan *plan) {
    const Layer *layer = &problem->layers[0];
    return plan->dataflow == DATAFLOW_OUTPUT_STATIONARY && plan->block.depth < layer->depth &&
           layer_is_sparse(layer);
}

Block plan_block(const Plan *plan, const Zone *zone) {
    Block block = plan->block;
    for (int axis = 0; axis < IMAGE_AXES; axis++)
        block.extents[axis] = MIN(block.extents[axis], zone->tile[axis]);
    return block;
}

/* What a patch takes of the input along one axis: `count` pixels, `step` apart. */
typedef struct {
    int64_t count, step;
} Reach;

static Reach patch_reach(const Layer *layer, const Block *block, int axis) {
    int64_t by_pixels = (block->extents[axis] * layer->pool[axis] - 1) * layer->stride[axis];
    int64_t by_taps = (block->taps[axis] - 1) * layer->dilation[axis];
    int64_t step = greatest_common_divisor(by_pixels ? layer->stride[axis] : 0,
                                           by_taps ? layer->dilation[axis] : 0);
    step = MAX(step, 1);
    return (Reach){(by_pixels + by_taps) / step + 1, step};
}

static void lay_out_patch(Tile *tile) {
    int64_t *pitches = tile->input.bytes;
    pitches[CHANNELS] = tile->layer->input_bytes;
    pitches[GROUPS] = tile->block.depth * pitches[CHANNELS];
    int64_t bytes = tile->block.extents[GROUPS] * pitches[GROUPS];
    for (int axis = COLUMNS; axis >= ROWS; axis--) {
        Reach reach = patch_reach(tile->layer, &tile->block, axis);
        tile->input_steps[axis] = reach.step;
        pitches[axis] = bytes;
        bytes *= reach.count;
    }
}

/* `of_group` is how many of the image's channels a group has. */
static Pitches image_pitches(const Buffer *image, int64_t of_group) {
    const int64_t *pitches = image->distribution.pitch_bytes;
    return (Pitches){{pitches[ROWS], pitches[COLUMNS], of_group * pitches[UNITS], pitches[UNITS]}};
}

/* What is the same along an axis is there only once. */
static Pitches side_pitches(Block block, const Tensor *far, int64_t element_bytes) {
    for (int axis = 0; axis < OUTPUT_AXES; axis++)
        block.extents[axis] = far->pitches.bytes[axis] ? block.extents[axis] : 1;
    Pitches pitches = block_pitches(&block, element_bytes);
    for (int axis = 0; axis < OUTPUT_AXES; axis++)
        pitches.bytes[axis] = far->pitches.bytes[axis] ? pitches.bytes[axis] : 0;
    return pitches;
}

Tile plan_tile(const Problem *problem, const Plan *plan, int index, const Block *block) {
    const Layer *layer = &problem->layers[index];
    const KernelCall *call = problem->call;
    Tile tile = {problem->machine,      layer,
                 plan->dataflow,        *block,
                 .input_steps = {1, 1}, .row_bytes = problem->weights.pitches.bytes[CHANNELS]};
    if (index > 0)
        tile.block = (Block){{block->extents[ROWS], block->extents[COLUMNS], 1, layer->channels},
                             .taps = {1, 1},
                             .depth = layer->depth};
    if (index == 0 && call->takes)
        tile.input = image_pitches(call->takes, layer->depth);
    else if (plan->dataflow == DATAFLOW_WEIGHT_STATIONARY)
        tile.input = problem->input.pitches;
    else
        lay_out_patch(&tile);
    tile.output = index == problem->layer_count - 1 && call->keeps
                      ? image_pitches(call->keeps, layer->all_channels)
                      : block_pitches(&tile.block, gpnpu_type_bytes(layer_output_type(layer)));
    for (int side = 0; side < layer->side_count; side++)
        tile.sides[side] = side_pitches(tile.block, &problem->sides[index][side],
                                        gpnpu_type_bytes(layer_side_type(layer, side)));
    return tile;
}

int64_t tile_patch_bytes(const Tile *tile) {
    return patch_reach(tile->layer, &tile->block, ROWS).count * tile->input.bytes[ROWS];
}

int64_t tile_side_bytes(const Tile *tile, int side) {
    int64_t bytes = gpnpu_type_bytes(layer_side_type(tile->layer, side));
    for (int axis = 0; axis < OUTPUT_AXES; axis++)
        bytes += (tile->block.extents[axis] - 1) * tile->sides[side].bytes[axis];
    return bytes;
}

int64_t tile_output_bytes(const Tile *tile) {
    return block_outputs(&tile->block) * gpnpu_type_bytes(layer_output_type(tile->layer));
}

int64_t tile_sums_bytes(const Tile *tile) {
    return block_outputs(&tile->block) * layer_positions(tile->layer) * layer_sums(tile->layer) *
           WORD_BYTES;
}

Deal plan_deal(const Problem *problem, const Plan *plan, const Zone *zone) {
    const Layer *layer = &problem->layers[0];
    int64_t units = plan_unit_axis(problem, plan) == GROUPS ? layer->groups : layer->channels;
    return (Deal){{zone->pes[ROWS], zone->pes[COLUMNS], plan->unit_pes},
                  {zone->tile[ROWS], zone->tile[COLUMNS], plan->unit_share},
                  {zone->tiles[ROWS] % zone->pes[ROWS] != 0,
                   zone->tiles[COLUMNS] % zone->pes[COLUMNS] != 0,
                   plan->unit_pes > 1 && units % (plan->unit_pes * plan->unit_share) != 0},
                  {NO_LOOP, NO_LOOP, NO_LOOP}};
}

/* The array's rows take `row_groups` parts of one axis. With 0, the PEs are simply spread evenly.
 */
typedef struct {
    int axis;
    int64_t row_groups;
} Placement;

/* A lane serves one row of the array, so an iteration that leaves PEs idle should leave some in
 * every row. An axis is cut in two only where that costs the engine no dimension that it lacks. */
static Placement place_blocks(const Problem *problem, const Plan *plan, const Deal *deal) {
    const GpnpuMachine *machine = problem->machine;
    const KernelCall *call = problem->call;
    if ((call->takes || call->keeps) && plan->dataflow == DATAFLOW_OUTPUT_STATIONARY)
        return (Placement){ROWS, deal->pes[ROWS]};
    const int64_t used = deal->pes[ROWS] * deal->pes[COLUMNS] * deal->pes[UNITS];
    int64_t in_a_row = MIN(divide_up(machine->pe_cols, gpnpu_machine_pes(machine) / used), used);
    int spread_axes = (deal->pes[ROWS] > 1) + (deal->pes[COLUMNS] > 1) + (deal->pes[UNITS] > 1);
    Placement best = {ROWS, 0};
    for (int axis = 0; axis < PE_AXES; axis++) {
        for (int64_t groups = MIN(machine->pe_rows, deal->pes[axis]); groups * in_a_row > used;
             groups--) {
            bool may_cut = spread_axes == 1 && !deal->is_ragged[axis];
            if (deal->pes[axis] % groups == 0 && (groups == deal->pes[axis] || may_cut)) {
                best = (Placement){axis, groups};
                in_a_row = used / groups;
            }
        }
    }
    return best;
}

/* `far_strides` are for one index of each axis. */
static void add_pe_axes(Transfer *transfer, const Problem *problem, const Plan *plan,
                        const Deal *deal, const int64_t far_strides[PE_AXES]) {
    const GpnpuMachine *machine = problem->machine;
    const Placement placement = place_blocks(problem, plan, deal);
    const int64_t used = deal->pes[ROWS] * deal->pes[COLUMNS] * deal->pes[UNITS];
    g_assert(used > 0);
    int64_t apart = placement.row_groups ? 1 : gpnpu_machine_pes(machine) / used;
    for (int axis = PE_AXES - 1; axis >= 0; axis--) {
        int64_t groups = axis == placement.axis ? MAX(placement.row_groups, 1) : 1;
        int64_t in_row = deal->pes[axis] / groups, stride = deal->share[axis] * far_strides[axis];
        transfer_add_axis(transfer, in_row, apart * ISA_LRM_PE_STRIDE, stride);
        transfer_add_axis(transfer, groups, (int64_t)machine->pe_cols * ISA_LRM_PE_STRIDE,
                          in_row * stride);
        if (deal->is_ragged[axis] && deal->pes[axis] > 1)
            transfer->axes[transfer->rank - 1].ragged_loop = deal->loops[axis] + 1;
        apart *= in_row;
    }
}

Transfer patch_transfer(const Problem *problem, const Plan *plan, const Deal *deal,
                        const Tile *tile) {
    const Layer *layer = tile->layer;
    const int64_t *near = tile->input.bytes, *far = problem->input.pitches.bytes;
    Transfer transfer = {.engine = ISA_ENGINE_LOAD, .bytes = layer->input_bytes};
    int64_t strides[PE_AXES] = {[UNITS] =
                                    plan_unit_axis(problem, plan) == GROUPS ? far[GROUPS] : 0};
    for (int axis = 0; axis < IMAGE_AXES; axis++) {
        Reach reach = patch_reach(layer, &tile->block, axis);
        transfer_add_axis(&transfer, reach.count, near[axis], reach.step * far[axis]);
        strides[axis] = layer->pool[axis] * layer->stride[axis] * far[axis];
    }
    transfer_add_axis(&transfer, tile->block.extents[GROUPS], near[GROUPS], far[GROUPS]);
    transfer_add_axis(&transfer, tile->block.depth, near[CHANNELS], far[CHANNELS]);
    add_pe_axes(&transfer, problem, plan, deal, strides);
    return transfer;
}

Transfer weights_transfer(const Problem *problem, const Plan *plan, const Deal *deal,
                          const Tile *tile, int64_t channel_bytes) {
    const int64_t *extents = tile->block.extents;
    Transfer transfer = {.engine = ISA_ENGINE_LOAD,
                         .bytes = extents[GROUPS] * extents[CHANNELS] * channel_bytes};
    int64_t channels = plan_unit_axis(problem, plan) == GROUPS ? tile->layer->channels : 1;
    add_pe_axes(&transfer, problem, plan, deal, (const int64_t[]){0, 0, channels * channel_bytes});
    return transfer;
}

Transfer block_transfer(const Problem *problem, const Plan *plan, const Deal *deal,
                        const Tile *tile, const Tensor *far, int side) {
    const Layer *layer = tile->layer;
    const int64_t *near = (side < 0 ? &tile->output : &tile->sides[side])->bytes;
    const int64_t *pitches = far->pitches.bytes;
    Transfer transfer = {.engine = side < 0 ? ISA_ENGINE_STORE : ISA_ENGINE_LOAD,
                         .bytes = gpnpu_type_bytes(side < 0 ? layer_output_type(layer)
                                                            : layer_side_type(layer, side))};
    for (int axis = 0; axis < OUTPUT_AXES; axis++)
        if (near[axis])
            transfer_add_axis(&transfer, tile->block.extents[axis], near[axis], pitches[axis]);
    const int64_t strides[] = {pitches[ROWS], pitches[COLUMNS],
                               pitches[plan_unit_axis(problem, plan)]};
    add_pe_axes(&transfer, problem, plan, deal, strides);
    return transfer;
}
