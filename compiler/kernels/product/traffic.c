/* The array DMA of one round: which PE takes which block, and where its bytes lie. */
#include "compiler/kernels/product/product.h"

bool units_are_groups(const Problem *problem, Spread spread) {
    return spread == SPREAD_BOTH && problem->layers[0].groups > 1;
}

/* How many PEs apart neighbouring blocks are along each axis. A lane serves one row of the array,
 * so a round that leaves PEs idle should leave some in every row. */
static void place_blocks(const GpnpuMachine *machine, const int64_t pes[PE_AXES],
                         int64_t apart[PE_AXES]) {
    int64_t used = pes[ROWS] * pes[COLUMNS] * pes[UNITS];
    apart[UNITS] = gpnpu_machine_pes(machine) / used;
    apart[COLUMNS] = apart[UNITS] * pes[UNITS];
    apart[ROWS] = apart[COLUMNS] * pes[COLUMNS];
    int64_t in_a_row = used / pes[ROWS];
    if (pes[ROWS] <= machine->pe_rows && in_a_row < divide_up(machine->pe_cols, apart[UNITS])) {
        apart[UNITS] = 1;
        apart[COLUMNS] = pes[UNITS];
        apart[ROWS] = machine->pe_cols;
    }
}

static void add_pe_axes(Transfer *transfer, const Problem *problem, const Round *round,
                        const int64_t far_strides[PE_AXES]) {
    int64_t apart[PE_AXES];
    place_blocks(problem->machine, round->shape.pes, apart);
    for (int axis = 0; axis < PE_AXES; axis++)
        transfer_add_axis(transfer, round->shape.pes[axis], apart[axis] * ISA_LRM_PE_STRIDE,
                          far_strides[axis]);
}

/* Bytes between the blocks of PEs side by side, in a tensor with these pitches. */
static int64_t unit_stride(const Problem *problem, Spread spread, const Block *block,
                           int64_t group_pitch, int64_t channel_pitch) {
    return units_are_groups(problem, spread) ? block->groups * group_pitch
                                             : block->channels * channel_pitch;
}

Transfer patch_transfer(const Problem *problem, Spread spread, const Round *round) {
    const Layer *layer = &problem->layers[0];
    const Block *block = &round->shape.block;
    const Pitches *far = &problem->input;
    const Pitches near = patch_pitches(layer, block);
    Transfer transfer = {.engine = ISA_ENGINE_LOAD,
                         .bytes = layer->input_bytes,
                         .far = far->address + round->image * far->image +
                                round->group * far->group + round->depth * far->channel};
    int64_t between_pes[PE_AXES] = {[UNITS] = unit_stride(problem, spread, block, far->group, 0)};
    for (int axis = 0; axis < IMAGE_AXES; axis++) {
        int64_t output_step = layer->pool[axis] * layer->stride[axis] * far->pixel[axis];
        transfer.far += round->pixel[axis] * output_step +
                        round->tap[axis] * layer->dilation[axis] * far->pixel[axis];
        between_pes[axis] = block->tile[axis] * output_step;
        Reach reach = patch_reach(layer, block, axis);
        transfer_add_axis(&transfer, reach.count, near.pixel[axis], reach.step * far->pixel[axis]);
    }
    transfer_add_axis(&transfer, block->groups, near.group, far->group);
    transfer_add_axis(&transfer, block->depth, near.channel, far->channel);
    add_pe_axes(&transfer, problem, round, between_pes);
    return transfer;
}

Transfer weights_transfer(const Problem *problem, Spread spread, const Round *round,
                          int64_t channel_bytes) {
    const Block *block = &round->shape.block;
    int64_t group_bytes = problem->layers[0].channels * channel_bytes;
    Transfer transfer = {.engine = ISA_ENGINE_LOAD,
                         .bytes = block->groups * block->channels * channel_bytes,
                         .far = round->group * group_bytes + round->channel * channel_bytes};
    const int64_t between_pes[PE_AXES] = {
        [UNITS] = unit_stride(problem, spread, block, group_bytes, channel_bytes)};
    add_pe_axes(&transfer, problem, round, between_pes);
    return transfer;
}

Transfer output_transfer(const Problem *problem, Spread spread, const Round *round) {
    int last = problem->layer_count - 1;
    const Block block = layer_block(problem, last, &round->shape.block);
    const Pitches *far = &problem->output;
    Transfer transfer = {.engine = ISA_ENGINE_STORE,
                         .bytes = problem->layers[last].output_bytes,
                         .far = far->address + round->image * far->image +
                                round->group * far->group + round->channel * far->channel};
    int64_t between_pes[PE_AXES] = {
        [UNITS] = unit_stride(problem, spread, &block, far->group, far->channel)};
    transfer_add_axis(&transfer, block.channels, transfer.bytes, far->channel);
    transfer_add_axis(&transfer, block.groups, block.channels * transfer.bytes, far->group);
    int64_t near = block.groups * block.channels * transfer.bytes;
    for (int axis = COLUMNS; axis >= ROWS; axis--) {
        transfer.far += round->pixel[axis] * far->pixel[axis];
        between_pes[axis] = block.tile[axis] * far->pixel[axis];
        transfer_add_axis(&transfer, block.tile[axis], near, far->pixel[axis]);
        near *= block.tile[axis];
    }
    add_pe_axes(&transfer, problem, round, between_pes);
    return transfer;
}
