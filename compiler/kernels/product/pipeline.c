/* The code that runs a plan's rounds, with DMA behind compute.
 *
 * Each round becomes a *turn*: load for the next round, compute this one, store it. A turn says
 * only how far each address moves, so most turns repeat an earlier one, and runs of them roll up
 * into loops. Ragged edges need no code of their own: they are just turns that differ. */
#include "compiler/code/repeats.h"
#include "compiler/kernels/product/product.h"

/* The LRM buffers that DMA fills or empties, and then the other addresses that move. */
enum { PATCH, WEIGHTS, OUTPUT, BUS, RECORDS, ADDRESSES, LOADED = OUTPUT, BUFFERS = BUS };
enum { NONE = -1 };

/* All of one type, so that it has no padding and can be compared as bytes. */
typedef struct {
    int64_t moves[ADDRESSES];
    int64_t shapes[BUFFERS]; /* of the round that each transfer is for, or NONE */
    int64_t takes[LOADED];   /* whether the routine moves on to the copy that was loaded last */
    int64_t routine;         /* or NONE */
} Turn;

typedef struct {
    Builder *builder;
    const Problem *problem;
    const Plan *plan;
    GArray *rounds;
    Interned *shapes, *blocks, *streams, *turns;
    GArray *stream_offsets; /* int64_t, of each of the streams */
    GByteArray *packed;
    int64_t packed_address, channel_bytes;

    Arguments arguments;
    int far[ADDRESSES];                     /* x registers: OCM addresses */
    int near[BUFFERS], other_copy[BUFFERS]; /* the copy that DMA uses, and what flips it, or 0 */
    int64_t addresses[ADDRESSES];           /* what `far` holds after the latest turn */
    int first_routine;
} Pipeline;

static const Round *round_at(const Pipeline *pipeline, int64_t index) {
    if (index < 0 || index >= pipeline->rounds->len)
        return NULL;
    return &g_array_index(pipeline->rounds, Round, index);
}

static Transfer transfer_of(const Pipeline *pipeline, int buffer, const Round *round) {
    Spread spread = pipeline->plan->spread;
    if (buffer == PATCH)
        return patch_transfer(pipeline->problem, spread, round);
    if (buffer == OUTPUT)
        return output_transfer(pipeline->problem, spread, round);
    Transfer transfer = weights_transfer(pipeline->problem, spread, round, pipeline->channel_bytes);
    transfer.far += pipeline->packed_address;
    return transfer;
}

/* What is left of a round once all that does not change a buffer's contents is taken out. */
static Round contents_of(Round round, int buffer) {
    if (buffer == PATCH) {
        round.channel = round.shape.block.channels = 0;
        return round;
    }
    round.image = round.pixel[ROWS] = round.pixel[COLUMNS] = 0;
    round.shape.block.tile[ROWS] = round.shape.block.tile[COLUMNS] = 0;
    return round;
}

static bool needs_load(const Pipeline *pipeline, int buffer, int64_t index) {
    const Round *round = round_at(pipeline, index), *before = round_at(pipeline, index - 1);
    if (!round || pipeline->plan->spread == (buffer == PATCH ? SPREAD_CHANNELS : SPREAD_PIXELS))
        return false;
    if (!before)
        return true;
    Round now = contents_of(*round, buffer), then = contents_of(*before, buffer);
    return memcmp(&now, &then, sizeof now) != 0;
}

/* Rounds that differ only in their pixels read the same stream, which is packed at the first. */
static int64_t stream_offset(Pipeline *pipeline, const Round *round) {
    Round key = contents_of(*round, WEIGHTS);
    memset(key.shape.pes, 0, sizeof key.shape.pes);
    int64_t stream = interned_add(pipeline->streams, &key);
    if (stream == pipeline->stream_offsets->len) {
        int64_t offset = pipeline->packed->len;
        g_array_append_val(pipeline->stream_offsets, offset);
        pack_stream(pipeline->packed, pipeline->problem, pipeline->plan, round);
    }
    return g_array_index(pipeline->stream_offsets, int64_t, stream);
}

static void pack_constants(Pipeline *pipeline) {
    const Problem *problem = pipeline->problem;
    if (pipeline->plan->spread != SPREAD_PIXELS) {
        pack_resident(pipeline->packed, problem, pipeline->plan);
        pipeline->channel_bytes =
            pipeline->packed->len / (problem->layers[0].groups * problem->layers[0].channels);
    } else if (!problem->layers[0].constant) {
        pack_records(pipeline->packed, &problem->layers[0]);
    } else {
        for (guint index = 0; index < pipeline->rounds->len; index++)
            stream_offset(pipeline, round_at(pipeline, index));
    }
    pipeline->packed_address =
        builder_constant(pipeline->builder, pipeline->packed->data, pipeline->packed->len);
}

static void move_to(Pipeline *pipeline, Turn *turn, int which, int64_t address) {
    turn->moves[which] = address - pipeline->addresses[which];
    pipeline->addresses[which] = address;
}

static void aim_bus(Pipeline *pipeline, Turn *turn, const Round *round) {
    const Problem *problem = pipeline->problem;
    const Layer *layer = &problem->layers[0];
    if (pipeline->plan->spread == SPREAD_CHANNELS) {
        move_to(pipeline, turn, BUS, transfer_of(pipeline, PATCH, round).far);
    } else if (!layer->constant) {
        int64_t tap = round->tap[ROWS] * layer->taps[COLUMNS] + round->tap[COLUMNS];
        move_to(pipeline, turn, BUS,
                problem->weights.address + round->group * problem->weights.group +
                    round->channel * problem->weights.channel +
                    (tap * layer->depth + round->depth) *
                        gpnpu_type_bytes(layer->epilogue.weight_type));
        move_to(pipeline, turn, RECORDS,
                pipeline->packed_address + (round->group * layer->channels + round->channel) *
                                               layer_record_count(layer) *
                                               (int64_t)sizeof(IsaRequantiser));
    } else if (pipeline->plan->spread == SPREAD_PIXELS) {
        move_to(pipeline, turn, BUS, pipeline->packed_address + stream_offset(pipeline, round));
    }
}

static void add_transfer(Pipeline *pipeline, Turn *turn, int buffer, const Round *round) {
    turn->shapes[buffer] = interned_add(pipeline->shapes, &round->shape);
    move_to(pipeline, turn, buffer, transfer_of(pipeline, buffer, round).far);
}

/* The turn of round `index`, where -1 is the one that only loads for the first. */
static Turn turn_of(Pipeline *pipeline, int64_t index) {
    Turn turn = {.shapes = {NONE, NONE, NONE}, .routine = NONE};
    for (int buffer = 0; buffer < LOADED; buffer++) {
        /* A buffer with one copy is loaded once its last user is done, at the end of the turn. */
        if (needs_load(pipeline, buffer, index + 1))
            add_transfer(pipeline, &turn, buffer, round_at(pipeline, index + 1));
        turn.takes[buffer] = pipeline->other_copy[buffer] && needs_load(pipeline, buffer, index);
    }
    const Round *round = round_at(pipeline, index);
    if (!round)
        return turn;
    turn.routine = interned_add(pipeline->blocks, &round->shape.block);
    aim_bus(pipeline, &turn, round);
    if (!round->shape.block.suspends)
        add_transfer(pipeline, &turn, OUTPUT, round);
    return turn;
}

static void flip(const Pipeline *pipeline, int buffer) {
    IsaOperand near = isa_x(pipeline->near[buffer]);
    if (pipeline->other_copy[buffer])
        builder_operate(pipeline->builder, ISA_XOR, near, near,
                        isa_x(pipeline->other_copy[buffer]));
}

static void start_transfer(const Pipeline *pipeline, const Turn *turn, int buffer) {
    const Round round = {
        .shape = *(const RoundShape *)interned_get(pipeline->shapes, turn->shapes[buffer])};
    Transfer transfer = transfer_of(pipeline, buffer, &round);
    transfer.far = 0;
    transfer.far_base = pipeline->far[buffer];
    transfer.near_base = pipeline->near[buffer];
    builder_transfer(pipeline->builder, &transfer);
}

static void start_loads(const Pipeline *pipeline, const Turn *turn, bool double_buffered) {
    for (int buffer = 0; buffer < LOADED; buffer++) {
        if (turn->shapes[buffer] != NONE &&
            (pipeline->other_copy[buffer] != 0) == double_buffered) {
            flip(pipeline, buffer);
            start_transfer(pipeline, turn, buffer);
        }
    }
}

static void emit_compute(const Pipeline *pipeline, const Turn *turn) {
    Builder *builder = pipeline->builder;
    if (!pipeline->other_copy[OUTPUT])
        builder_wait(builder, ISA_ENGINE_STORE, 0);
    if (pipeline->rounds->len == 1)
        emit_block(builder, pipeline->problem, pipeline->plan,
                   interned_get(pipeline->blocks, turn->routine), &pipeline->arguments);
    else
        builder_call(builder, pipeline->first_routine + (int)turn->routine);
}

static void emit_turn(void *user, int64_t number) {
    const Pipeline *pipeline = user;
    Builder *builder = pipeline->builder;
    const Turn *turn = interned_get(pipeline->turns, number);
    /* Only a register's first move, from 0, is as long as an address, and that sets it. */
    for (int which = 0; which < ADDRESSES; which++) {
        if (turn->moves[which])
            builder_add(builder, pipeline->far[which],
                        turn->moves[which] >= ISA_OCM_BASE ? 0 : pipeline->far[which],
                        turn->moves[which]);
    }
    const int taken[LOADED] = {pipeline->arguments.patch, pipeline->arguments.weights};
    for (int buffer = 0; buffer < LOADED; buffer++) {
        if (turn->takes[buffer])
            builder_add(builder, taken[buffer], pipeline->near[buffer], 0);
    }
    if (turn->routine != NONE)
        builder_wait(builder, ISA_ENGINE_LOAD, 0);
    start_loads(pipeline, turn, true);
    if (turn->routine != NONE)
        emit_compute(pipeline, turn);
    start_loads(pipeline, turn, false);
    if (turn->shapes[OUTPUT] == NONE)
        return;
    if (pipeline->other_copy[OUTPUT])
        builder_wait(builder, ISA_ENGINE_STORE, 0);
    start_transfer(pipeline, turn, OUTPUT);
    flip(pipeline, OUTPUT);
}

/* Returns the register through which routines reach the buffer. */
static int place_buffer(Pipeline *pipeline, int buffer, int64_t bytes, int copies,
                        const char *name) {
    Builder *builder = pipeline->builder;
    if (bytes == 0)
        return 0;
    int32_t first = builder_lrm(builder, bytes, name);
    pipeline->near[buffer] = builder_take_x(builder);
    builder_add(builder, pipeline->near[buffer], 0, first);
    if (copies == 1)
        return pipeline->near[buffer];
    pipeline->other_copy[buffer] = builder_take_x(builder);
    builder_add(builder, pipeline->other_copy[buffer], 0,
                first ^ builder_lrm(builder, bytes, name));
    return buffer == OUTPUT ? pipeline->near[buffer] : builder_take_x(builder);
}

static void allocate(Pipeline *pipeline) {
    Builder *builder = pipeline->builder;
    Footprint sizes = plan_footprint(pipeline->problem, pipeline->plan);
    Arguments *arguments = &pipeline->arguments;
    arguments->patch = place_buffer(pipeline, PATCH, sizes.patch, sizes.patch_copies, "patch");
    arguments->weights =
        place_buffer(pipeline, WEIGHTS, sizes.weights, sizes.weights_copies, "weights");
    arguments->output = place_buffer(pipeline, OUTPUT, sizes.output, sizes.output_copies, "output");
    arguments->sums = builder_lrm(builder, sizes.sums, "sums");
    for (int index = 0; index < pipeline->problem->layer_count; index++)
        arguments->between[index] = builder_lrm(builder, sizes.between[index], "activations");
    for (int which = 0; which < ADDRESSES; which++)
        pipeline->far[which] = builder_take_x(builder);
    arguments->bus = pipeline->far[BUS];
    arguments->records = pipeline->far[RECORDS];
}

static void emit_routines(Pipeline *pipeline) {
    Builder *builder = pipeline->builder;
    pipeline->first_routine = builder->routine_count;
    for (int64_t block = 0; block < interned_count(pipeline->blocks); block++) {
        builder_routine(builder);
        emit_block(builder, pipeline->problem, pipeline->plan,
                   interned_get(pipeline->blocks, block), &pipeline->arguments);
        builder_end(builder);
    }
}

void emit_pipeline(Builder *builder, const Problem *problem, const Plan *plan) {
    g_autoptr(GArray) rounds = plan_rounds(problem, plan);
    g_autoptr(Interned) shapes = interned_new(sizeof(RoundShape));
    g_autoptr(Interned) blocks = interned_new(sizeof(Block));
    g_autoptr(Interned) streams = interned_new(sizeof(Round));
    g_autoptr(Interned) turns = interned_new(sizeof(Turn));
    g_autoptr(GArray) stream_offsets = g_array_new(FALSE, FALSE, sizeof(int64_t));
    g_autoptr(GByteArray) packed = g_byte_array_new();
    Pipeline pipeline = {.builder = builder,
                         .problem = problem,
                         .plan = plan,
                         .rounds = rounds,
                         .shapes = shapes,
                         .blocks = blocks,
                         .streams = streams,
                         .turns = turns,
                         .stream_offsets = stream_offsets,
                         .packed = packed};
    pack_constants(&pipeline);
    allocate(&pipeline);

    g_autofree int64_t *sequence = g_new(int64_t, rounds->len + 1);
    for (int64_t index = -1; index < rounds->len; index++) {
        Turn turn = turn_of(&pipeline, index);
        sequence[index + 1] = interned_add(turns, &turn);
    }
    /* The first load starts before all else, as nothing can go on without it. */
    emit_turn(&pipeline, sequence[0]);
    if (problem->layer_count == 1)
        emit_bounds(builder, &problem->layers[0]);
    if (rounds->len > 1)
        emit_routines(&pipeline);
    builder_roll_up(builder, sequence + 1, rounds->len, emit_turn, &pipeline);
    builder_wait(builder, ISA_ENGINE_STORE, 0);
}
