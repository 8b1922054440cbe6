/* The loop over tiles, with its DMA.
 *
 * Scalar registers hold the tile's position along each axis that has more than one, and count like
 * an odometer. With double buffers, the next tile is loaded and the last one stored while the body
 * works on the present one. */
#include "compiler/kernels/tiling.h"

/* The x registers are 0 where they are not needed. */
typedef struct {
    Builder *builder;
    const Tiles *tiles;
    Tiling tiling;
    StreamLayout layouts[TILES_MAX_STREAMS];
    int32_t buffers[TILES_MAX_STREAMS];
    int64_t half_bytes; /* between the two copies of a double buffer */

    int positions[TILES_MAX_AXES];
    int offsets[TILES_MAX_STREAMS]; /* of the tile within a written stream */
    int half, other_half, tiles_left, temporary;
} Loop;

static int zeroed_register(Builder *builder) {
    int number = builder_take_x(builder);
    builder_add(builder, number, 0, 0);
    return number;
}

static void allocate_buffers(Loop *loop, bool resident) {
    for (int index = 0; index < loop->tiles->stream_count; index++) {
        const Stream *stream = &loop->tiles->streams[index];
        loop->layouts[index] = tiling_layout(loop->tiles, &loop->tiling, stream);
        if (loop->layouts[index].resident == resident)
            loop->buffers[index] =
                builder_lrm(loop->builder, loop->layouts[index].bytes, stream->name);
    }
}

static void operate_on_x(Builder *builder, IsaOpcode opcode, int d, int a, int b) {
    builder_operate(builder, opcode, isa_x(d), isa_x(a), isa_x(b));
}

/* x[target] = the offset in OCM of the tile at the present position. */
static void locate_tile(const Loop *loop, const Stream *stream, int target) {
    bool first = true;
    for (int axis = 0; axis < loop->tiles->item_rank; axis++) {
        if (!loop->positions[axis] || !stream->stride_bytes[axis])
            continue;
        int term = first ? target : BUILDER_SPARE;
        builder_add(loop->builder, term, 0, stream->stride_bytes[axis]);
        operate_on_x(loop->builder, ISA_MUL, term, term, loop->positions[axis]);
        if (!first)
            operate_on_x(loop->builder, ISA_ADD, target, target, term);
        first = false;
    }
}

static void transfer_stream(const Loop *loop, int index, int half, int offset) {
    Transfer transfer = tiling_transfer(loop->builder->machine, loop->tiles, &loop->tiling,
                                        &loop->tiles->streams[index], loop->buffers[index]);
    transfer.near_base = half;
    transfer.far_base = offset;
    builder_transfer(loop->builder, &transfer);
}

/* With double buffers that includes the first tile of every stream. */
static void load_before_loop(const Loop *loop) {
    for (int index = 0; index < loop->tiles->stream_count; index++) {
        const StreamLayout *layout = &loop->layouts[index];
        if (!loop->tiles->streams[index].written && !layout->broadcast &&
            (layout->resident || loop->tiling.double_buffered))
            transfer_stream(loop, index, 0, 0);
    }
    for (int index = 0; index < loop->tiles->stream_count; index++) {
        const StreamLayout *layout = &loop->layouts[index];
        if (layout->broadcast)
            broadcast_to_lrm(loop->builder, loop->buffers[index],
                             loop->tiles->streams[index].address - layout->origin_bytes,
                             layout->run_bytes);
    }
}

static void load_tile(const Loop *loop, int half) {
    for (int index = 0; index < loop->tiles->stream_count; index++) {
        if (!loop->tiles->streams[index].written && !loop->layouts[index].resident) {
            locate_tile(loop, &loop->tiles->streams[index], loop->temporary);
            transfer_stream(loop, index, half, loop->temporary);
        }
    }
}

static void locate_stores(const Loop *loop) {
    for (int index = 0; index < loop->tiles->stream_count; index++)
        if (loop->offsets[index])
            locate_tile(loop, &loop->tiles->streams[index], loop->offsets[index]);
}

static void store_tile(const Loop *loop) {
    for (int index = 0; index < loop->tiles->stream_count; index++)
        if (loop->tiles->streams[index].written)
            transfer_stream(loop, index, loop->half, loop->offsets[index]);
}

/* The nearest axis before `axis` that has more than one tile, or -1. */
static int stepped_axis_before(const Loop *loop, int axis) {
    while (--axis >= 0 && !loop->positions[axis])
        continue;
    return axis;
}

static void advance(const Loop *loop, int axis) {
    Builder *builder = loop->builder;
    int position = loop->positions[axis];
    int64_t length = loop->tiling.pes[axis] * loop->tiling.local[axis];
    int64_t last = loop->tiles->extents[axis] - length;
    int outer = stepped_axis_before(loop, axis);
    if (outer >= 0) {
        builder_add(builder, loop->temporary, 0, last);
        builder_skip_if(builder, ISA_BNE, position, loop->temporary);
        builder_add(builder, position, 0, -length);
        advance(loop, outer);
        builder_end(builder);
    }
    builder_add(builder, position, position, length);
    if (last % length) {
        builder_add(builder, loop->temporary, 0, last);
        builder_skip_if(builder, ISA_BGE, loop->temporary, position);
        builder_add(builder, position, loop->temporary, 0);
        builder_end(builder);
    }
}

/* The cursors are set while the loads are still on their way. */
static void compute_tile(const Loop *loop, Draft *draft) {
    Walk walk = {.builder = loop->builder, .draft = draft, .tiles = loop->tiles};
    for (int index = 0; index < loop->tiles->stream_count; index++) {
        const StreamLayout *layout = &loop->layouts[index];
        walk.cursors[index].pointer = builder_take_x(loop->builder);
        builder_add(loop->builder, walk.cursors[index].pointer, layout->resident ? 0 : loop->half,
                    loop->buffers[index] + layout->origin_bytes);
        memcpy(walk.stride_bytes[index], layout->stride_bytes, sizeof layout->stride_bytes);
    }
    if (!loop->tiling.double_buffered)
        builder_wait(loop->builder, ISA_ENGINE_LOAD, 0);
    walk_items(&walk, loop->tiling.local);
}

static void single_buffered_turn(const Loop *loop, Draft *draft) {
    load_tile(loop, 0);
    locate_stores(loop);
    advance(loop, stepped_axis_before(loop, loop->tiles->item_rank));
    builder_wait(loop->builder, ISA_ENGINE_STORE, 0);
    compute_tile(loop, draft);
    store_tile(loop);
}

static void double_buffered_turn(const Loop *loop, Draft *draft) {
    Builder *builder = loop->builder;
    locate_stores(loop);
    advance(loop, stepped_axis_before(loop, loop->tiles->item_rank));
    builder_add(builder, loop->other_half, 0, loop->half_bytes);
    operate_on_x(builder, ISA_SUB, loop->other_half, loop->other_half, loop->half);
    builder_add(builder, loop->tiles_left, loop->tiles_left, -1);
    builder_wait(builder, ISA_ENGINE_LOAD, 0);
    builder_skip_if(builder, ISA_BEQ, loop->tiles_left, 0);
    load_tile(loop, loop->other_half);
    builder_end(builder);
    compute_tile(loop, draft);
    builder_wait(builder, ISA_ENGINE_STORE, 0);
    store_tile(loop);
    builder_add(builder, loop->half, loop->other_half, 0);
}

static void loop_over_tiles(Loop *loop, Draft *draft) {
    Builder *builder = loop->builder;
    loop->temporary = builder_take_x(builder);
    for (int axis = 0; axis < loop->tiles->item_rank; axis++)
        if (loop->tiling.steps[axis] > 1)
            loop->positions[axis] = zeroed_register(builder);
    for (int index = 0; index < loop->tiles->stream_count; index++)
        if (loop->tiles->streams[index].written)
            loop->offsets[index] = zeroed_register(builder);
    if (loop->tiling.double_buffered) {
        loop->half = zeroed_register(builder);
        loop->other_half = builder_take_x(builder);
        loop->tiles_left = builder_take_x(builder);
        builder_add(builder, loop->tiles_left, 0, loop->tiling.tile_count);
    }
    builder_loop(builder, loop->tiling.tile_count);
    (loop->tiling.double_buffered ? double_buffered_turn : single_buffered_turn)(loop, draft);
    builder_end(builder);
}

void tiles_emit(Builder *builder, const Tiles *tiles) {
    const Builder before = *builder;
    Loop loop = {.builder = builder, .tiles = tiles, .tiling = tiling_choose(builder, tiles)};
    allocate_buffers(&loop, true);
    int64_t first_half = builder->lrm_bytes;
    allocate_buffers(&loop, false);
    loop.half_bytes = builder->lrm_bytes - first_half;
    if (loop.tiling.double_buffered)
        builder_lrm(builder, loop.half_bytes, "second tile");

    load_before_loop(&loop);
    Draft *draft = draft_new(builder);
    draft_expect_repeats(draft);
    if (loop.tiling.tile_count > 1) {
        loop_over_tiles(&loop, draft);
    } else {
        compute_tile(&loop, draft);
        store_tile(&loop);
    }
    draft_finish(draft);
    builder_wait(builder, ISA_ENGINE_STORE, 0);

    /* The tiling's cycles include what broadcast_to_lrm has added meanwhile. */
    if (loop.tiling.cycles < TILES_NEVER)
        builder->predicted_cycles = before.predicted_cycles + loop.tiling.cycles;
    builder->lrm_bytes = before.lrm_bytes;
    builder->taken_x = before.taken_x;
}
