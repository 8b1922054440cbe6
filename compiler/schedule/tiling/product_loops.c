/* The loops of a plan. What a PE holds stays in the outer ones, so that it is loaded once: the
 * patch where weights come over the bus, and the weights otherwise. */
#include "compiler/kernels/map.h"
#include "compiler/schedule/tiling/product.h"
#include "isa/integer.h"
#include "isa/timing.h"

#include <string.h>

enum { IMAGES = OUTPUT_AXES, LOOP_AXES };

/* Where the first PE's block is along an axis: `at`, and the indices of some open loops. `local` is
 * the same within the PE's own share. */
typedef struct {
    int64_t at, local_at;
    unsigned loops, local_loops; /* a bit for each level */
} Index;

typedef struct {
    Index indices[LOOP_AXES];
    const Zone *zone;
    Deal deal;
    Block block;
    Corner corner; /* only its taps and depth */
    Band band;     /* that its chunks cover */
} Position;

/* A body with the tile that it was written for. */
typedef struct {
    Tile tile;
    const Body *body;
} Written;

typedef struct {
    Tiler *tiler;
    const Problem *problem;
    const Plan *plan;
    bool has_chunks;
    Reference patch, packed, weights, sums, output, between[2];
    Reference sides[PRODUCT_MAX_LAYERS][LAYER_MAX_SIDES], tables[PRODUCT_MAX_LAYERS];
    GPtrArray *written;    /* Written */
    GHashTable *constants; /* Reference, by the ConstantsKey's bytes */
} Nest;

typedef void Inner(Nest *nest, Position position);

static Place place_along(Place place, int64_t at, unsigned loops, int64_t pitch_bytes) {
    for (int level = 0; loops >> level; level++)
        place.step_bytes[level] += loops >> level & 1 ? pitch_bytes : 0;
    return place_after(place, at * pitch_bytes);
}

static Place place_in_ocm(Reference start, int64_t image_bytes, const Pitches *pitches,
                          const Position *position) {
    Place place = place_at(start);
    for (int axis = 0; axis < LOOP_AXES; axis++) {
        const Index *index = &position->indices[axis];
        place = place_along(place, index->at, index->loops,
                            axis == IMAGES ? image_bytes : pitches->bytes[axis]);
    }
    return place;
}

static Place place_in_share(Reference start, const Pitches *pitches, const Position *position) {
    Place place = place_at(start);
    for (int axis = 0; axis < OUTPUT_AXES; axis++) {
        const Index *index = &position->indices[axis];
        place = place_along(place, index->local_at, index->local_loops, pitches->bytes[axis]);
    }
    return place;
}

static Place tensor_place(const Tensor *tensor, const Position *position) {
    return place_in_ocm(tensor->start, tensor->image_bytes, &tensor->pitches, position);
}

/* How far an input that lies at `input` moves for each output. */
static Pitches pitches_by_output(const Layer *layer, Pitches input) {
    for (int axis = 0; axis < IMAGE_AXES; axis++)
        input.bytes[axis] *= layer->pool[axis] * layer->stride[axis];
    input.bytes[CHANNELS] = 0;
    return input;
}

static Place patch_place(const Problem *problem, const Position *position) {
    const Layer *layer = &problem->layers[0];
    const Tensor *input = &problem->input;
    const Pitches pitches = pitches_by_output(layer, input->pitches);
    int64_t bytes = position->corner.depth * input->pitches.bytes[CHANNELS];
    for (int axis = 0; axis < IMAGE_AXES; axis++)
        bytes += position->corner.tap[axis] * layer->dilation[axis] * input->pitches.bytes[axis];
    return place_after(place_in_ocm(input->start, input->image_bytes, &pitches, position), bytes);
}

/* Giving each channel its own band saves products in every pixel, and costs code. */
static void choose_bands(const Nest *nest, Tile *tile) {
    enum { MOST_WRITTEN_SUMS = 512, CODE_BYTES_A_SUM = 16 };
    const Problem *problem = nest->problem;
    const Layer *layer = tile->layer;
    if (!layer->row_bands || tile->dataflow != DATAFLOW_OUTPUT_STATIONARY ||
        tile->block.depth < layer->depth || tile->block.extents[CHANNELS] < layer->channels)
        return;
    int64_t unbanded = 0;
    for (int member = 0; member < layer->requantising.members; member++)
        unbanded += layer->channels * (layer->bands[member].end - layer->bands[member].first);
    if (layer->banded_depth * 4 > unbanded * 3)
        return;
    Tile banded = *tile;
    banded.banded = true;
    int64_t sums = tile_choose_banded_batch(&banded) * layer_sums(layer);
    int64_t weight_bytes = gpnpu_type_bytes(layer->requantising.weight_type);
    int64_t saved_bytes = (unbanded - layer->banded_depth) * weight_bytes;
    int64_t pixels = divide_up(problem->images * problem->pixels[ROWS] * problem->pixels[COLUMNS],
                               gpnpu_machine_pes(problem->machine));
    int64_t code_bytes = sums * CODE_BYTES_A_SUM * (1 + layer->epilogue.cycles / 2);
    if (sums <= MOST_WRITTEN_SUMS &&
        pixels * saved_bytes * layer->input_bytes / problem->machine->macs_per_pe >
            isa_external_link_cycles(problem->machine, ISA_ENGINE_READ,
                                     MAX(code_bytes - saved_bytes / 2, 0), 1))
        *tile = banded;
}

/* Where the registers do not suffice, the batch shrinks. */
static const Body *write_body(Tiler *tiler, Tile *tile) {
    for (;; tile->batch = divide_up(tile->batch, 2)) {
        g_autoptr(Builder) builder = builder_new(
            tiler->machine, tile->layer->node->operation == OP_CONV ? "conv" : "matmul");
        tile_write(builder, tile);
        const Body *body = tiler_body(tiler, builder);
        if (body || tile->batch == 1)
            return body;
        g_clear_error(&tiler->error);
    }
}

static const Written *written_for(Nest *nest, int layer, const Block *block) {
    Tile tile = plan_tile(nest->problem, nest->plan, layer, block);
    for (guint index = 0; index < nest->written->len; index++) {
        const Written *known = nest->written->pdata[index];
        if (known->tile.layer == tile.layer &&
            !memcmp(&known->tile.block, &tile.block, sizeof tile.block))
            return known;
    }
    tile.batch = tile_usual_batch(&tile);
    choose_bands(nest, &tile);
    const Body *body = nest->tiler->error ? NULL : write_body(nest->tiler, &tile);
    g_ptr_array_add(nest->written, g_memdup2(&(Written){tile, body}, sizeof(Written)));
    return nest->written->pdata[nest->written->len - 1];
}

/* All that packed constants depend on. */
typedef struct {
    const Layer *layer;
    Corner corner;
    int64_t groups, channels, batch, bytes;
    Pitches input; /* whose gaps have weights too */
} ConstantsKey;

static Reference pack_constants(Nest *nest, const Tile *tile, Corner corner) {
    const Layer *layer = tile->layer;
    bool streams = tile->dataflow == DATAFLOW_OUTPUT_STATIONARY;
    ConstantsKey key = {layer, corner,
                        .bytes = streams
                                     ? tile_stream_bytes(tile)
                                     : layer->groups * layer->channels * tile_packed_bytes(tile)};
    if (streams) {
        key.groups = tile->block.extents[GROUPS];
        key.channels = tile->block.extents[CHANNELS];
        key.batch = tile->batch;
    }
    if (!nest->tiler->is_trial)
        key.input = tile->input;
    g_autoptr(GBytes) name = g_bytes_new(&key, sizeof key);
    const Reference *known = g_hash_table_lookup(nest->constants, name);
    if (known)
        return *known;
    g_autofree uint8_t *bytes = nest->tiler->is_trial ? NULL : g_malloc0((size_t)key.bytes + 1);
    if (bytes)
        (streams ? tile_pack_stream : tile_pack_channels)(tile, &corner, bytes);
    Reference packed = tiler_constant(nest->tiler, bytes, key.bytes);
    g_hash_table_insert(nest->constants, g_steal_pointer(&name), g_memdup2(&packed, sizeof packed));
    return packed;
}

static void load_patch(const Nest *nest, const Position *position) {
    const Problem *problem = nest->problem;
    if (!nest->patch.buffer)
        return;
    Tile tile = plan_tile(problem, nest->plan, 0, &position->block);
    tiler_copy(nest->tiler, patch_transfer(problem, nest->plan, &position->deal, &tile),
               place_at(nest->patch), patch_place(problem, position));
}

/* A zone's patch may have gaps, with weights of their own, where the first zone's has none. */
static int64_t most_weight_bytes(const Problem *problem, const Plan *plan,
                                 int64_t (*channel_bytes)(const Tile *)) {
    int64_t most = 0;
    for (int index = 0; index < plan->cover.count; index++) {
        Block block = plan_block(plan, &plan->cover.zones[index]);
        Tile tile = plan_tile(problem, plan, 0, &block);
        most = MAX(most, block.extents[GROUPS] * block.extents[CHANNELS] * channel_bytes(&tile));
    }
    return most;
}

static void load_weights(Nest *nest, const Position *position) {
    Tile tile = plan_tile(nest->problem, nest->plan, 0, &position->block);
    const int64_t bytes = tile_packed_bytes(&tile);
    const Pitches pitches = {{0, 0, tile.layer->channels * bytes, bytes}};
    const bool widens = tile_packs(&tile);
    if (widens && !nest->packed.buffer)
        nest->packed = tiler_lrm(nest->tiler, "packed weights",
                                 most_weight_bytes(nest->problem, nest->plan, tile_packed_bytes),
                                 position->deal.pes);
    tiler_copy(nest->tiler,
               weights_transfer(nest->problem, nest->plan, &position->deal, &tile, bytes),
               place_at(widens ? nest->packed : nest->weights),
               place_in_ocm(pack_constants(nest, &tile, position->corner), 0, &pitches, position));
    if (!widens)
        return;
    g_autoptr(Builder) builder = builder_new(tile.machine, "widen");
    tile_write_widening(builder, &tile);
    tiler_call(nest->tiler, tiler_body(nest->tiler, builder),
               (Place[]){place_at(nest->packed), place_at(nest->weights)});
}

static Place input_place(const Nest *nest, const Position *position, int layer, const Tile *tile) {
    if (layer > 0)
        return place_at(nest->between[(layer - 1) % 2]);
    if (nest->patch.buffer)
        return place_at(nest->patch);
    if (!nest->problem->call->takes)
        return patch_place(nest->problem, position);
    const Pitches pitches = pitches_by_output(tile->layer, tile->input);
    return place_in_share(reference_to(nest->problem->call->takes, 0), &pitches, position);
}

static Place output_place(const Nest *nest, const Position *position, int layer, const Tile *tile) {
    Buffer *kept = nest->problem->call->keeps;
    if (layer < nest->problem->layer_count - 1)
        return place_at(nest->between[layer % 2]);
    return kept ? place_in_share(image_interior(kept), &tile->output, position)
                : place_at(nest->output);
}

/* Fills in the arguments for the weights and the requantisers. */
static void find_weights(Nest *nest, const Position *position, const Tile *tile, Place *arguments) {
    const Layer *layer = tile->layer;
    Corner corner = position->corner;
    corner.group = position->indices[GROUPS].at;
    corner.channel = position->indices[CHANNELS].at;
    if (tile->dataflow != DATAFLOW_OUTPUT_STATIONARY) {
        arguments[ARGUMENT_WEIGHTS] = place_at(nest->weights);
    } else if (layer->constant) {
        arguments[ARGUMENT_WEIGHTS] = place_at(pack_constants(nest, tile, corner));
    } else {
        int64_t tap = corner.tap[ROWS] * layer->taps[COLUMNS] + corner.tap[COLUMNS];
        arguments[ARGUMENT_WEIGHTS] =
            place_after(tensor_place(&nest->problem->weights, position),
                        (tap * layer->depth + corner.depth) *
                            gpnpu_type_bytes(layer->requantising.weight_type));
        if (tile_has_argument(tile, ARGUMENT_REQUANTISERS))
            arguments[ARGUMENT_REQUANTISERS] = place_at(pack_constants(nest, tile, corner));
    }
}

static void call_layer(Nest *nest, const Position *position, int layer, const Written *written) {
    const Tile *tile = &written->tile;
    Place all[ARGUMENT_COUNT] = {[ARGUMENT_INPUT] = input_place(nest, position, layer, tile),
                                 [ARGUMENT_SUMS] = place_at(nest->sums),
                                 [ARGUMENT_OUTPUT] = output_place(nest, position, layer, tile),
                                 [ARGUMENT_TABLES] = place_at(nest->tables[layer])};
    find_weights(nest, position, tile, all);
    for (int side = 0; side < tile->layer->side_count; side++)
        all[ARGUMENT_SIDES + side] = place_at(nest->sides[layer][side]);
    int count = 0;
    for (int argument = 0; argument < ARGUMENT_COUNT; argument++)
        if (tile_has_argument(tile, argument))
            all[count++] = all[argument];
    tiler_call(nest->tiler, written->body, all);
}

static void compute_block(Nest *nest, Position position) {
    const Problem *problem = nest->problem;
    const Tile *tile = NULL;
    for (int layer = 0; layer < problem->layer_count; layer++) {
        const Written *written = written_for(nest, layer, &position.block);
        tile = &written->tile;
        for (int side = 0; !tile->block.suspends && side < tile->layer->side_count; side++) {
            const Tensor *far = &problem->sides[layer][side];
            tiler_copy(nest->tiler,
                       block_transfer(problem, nest->plan, &position.deal, tile, far, side),
                       place_at(nest->sides[layer][side]), tensor_place(far, &position));
        }
        call_layer(nest, &position, layer, written);
    }
    if (tile && problem->call->stores && !position.block.suspends)
        tiler_copy(nest->tiler,
                   block_transfer(problem, nest->plan, &position.deal, tile, &problem->output, -1),
                   output_place(nest, &position, problem->layer_count - 1, tile),
                   tensor_place(&problem->output, &position));
}

static void compute_chunk(Nest *nest, Position position) {
    const Layer *layer = &nest->problem->layers[0];
    const Corner *corner = &position.corner;
    Block *block = &position.block;
    block->depth = MIN(block->depth, layer->depth - corner->depth);
    block->resumes = corner->depth > position.band.first;
    block->suspends = corner->depth + block->depth < position.band.end;
    for (int axis = 0; axis < IMAGE_AXES; axis++) {
        block->taps[axis] = MIN(block->taps[axis], layer->taps[axis] - corner->tap[axis]);
        block->resumes |= corner->tap[axis] > 0;
        block->suspends |= corner->tap[axis] + block->taps[axis] < layer->taps[axis];
    }
    if (nest->has_chunks && nest->weights.buffer)
        load_weights(nest, &position);
    if (nest->has_chunks)
        load_patch(nest, &position);
    compute_block(nest, position);
}

static void over_chunks(Nest *nest, Position position) {
    const Layer *layer = &nest->problem->layers[0];
    const Block *most = &nest->plan->block;
    int64_t *tap = position.corner.tap, *depth = &position.corner.depth;
    position.band =
        plan_skips_chunks(nest->problem, nest->plan)
            ? layer_band_of(layer, position.indices[CHANNELS].at, position.block.extents[CHANNELS])
            : (Band){0, layer->depth};
    for (tap[ROWS] = 0; tap[ROWS] < layer->taps[ROWS]; tap[ROWS] += most->taps[ROWS])
        for (tap[COLUMNS] = 0; tap[COLUMNS] < layer->taps[COLUMNS];
             tap[COLUMNS] += most->taps[COLUMNS])
            for (*depth = position.band.first; *depth < position.band.end; *depth += most->depth)
                compute_chunk(nest, position);
}

/* Each block of an output-stationary layer has a stream of its own, so these are written out. */
static void over_streams(Nest *nest, Position position) {
    const Layer *layer = &nest->problem->layers[0];
    const int64_t *most = nest->plan->block.extents;
    Index *group = &position.indices[GROUPS], *channel = &position.indices[CHANNELS];
    for (; group->at < layer->groups; group->local_at = group->at += most[GROUPS]) {
        position.block.extents[GROUPS] = MIN(most[GROUPS], layer->groups - group->at);
        if (!nest->has_chunks)
            load_patch(nest, &position);
        for (*channel = (Index){0}; channel->at < layer->channels;
             channel->local_at = channel->at += most[CHANNELS]) {
            position.block.extents[CHANNELS] = MIN(most[CHANNELS], layer->channels - channel->at);
            over_chunks(nest, position);
        }
    }
}

static int open_loop(Nest *nest, Index *index, int64_t extent, int64_t step, int64_t grain) {
    int loop = tiler_loop(nest->tiler, extent, step, grain);
    index->loops |= loop == NO_LOOP ? 0 : 1U << loop;
    return loop;
}

/* Over the blocks of one PE's share. */
static int open_local_loop(Nest *nest, Index *index, int64_t share, int64_t block) {
    int loop = open_loop(nest, index, share, block, block);
    index->local_loops |= loop == NO_LOOP ? 0 : 1U << loop;
    return loop;
}

static void over_zone(Nest *nest, Position position, Inner *inner) {
    const Zone *zone = position.zone;
    int loops[2 * IMAGE_AXES + 1], count = 0;
    loops[count++] = open_loop(nest, &position.indices[IMAGES], nest->problem->images, 1, 1);
    for (int axis = 0; axis < IMAGE_AXES; axis++) {
        Index *index = &position.indices[axis];
        index->at = zone->origin[axis];
        index->local_at = zone->pes[ROWS] * zone->pes[COLUMNS] == 1 ? index->at : 0;
        loops[count++] = position.deal.loops[axis] =
            open_loop(nest, index, zone->tiles[axis] * zone->tile[axis],
                      zone->pes[axis] * zone->tile[axis], zone->tile[axis]);
        /* Where the PEs differ only in their channels, each has all the pixels. */
        index->local_loops = zone->pes[ROWS] * zone->pes[COLUMNS] == 1 ? index->loops : 0;
    }
    for (int axis = 0; axis < IMAGE_AXES; axis++)
        loops[count++] = open_local_loop(nest, &position.indices[axis], zone->tile[axis],
                                         position.block.extents[axis]);
    inner(nest, position);
    while (count > 0)
        tiler_end(nest->tiler, loops[--count]);
}

static void patch_and_chunks(Nest *nest, Position position) {
    if (!nest->has_chunks)
        load_patch(nest, &position);
    over_chunks(nest, position);
}

/* Local weights go to every PE of a zone, and lie as its patches do, so each zone loads its own. */
static void over_zones(Nest *nest, Position position, int unit_loop) {
    const Plan *plan = nest->plan;
    for (int index = 0; index < plan->cover.count; index++) {
        position.zone = &plan->cover.zones[index];
        position.block = plan_block(plan, position.zone);
        position.deal = plan_deal(nest->problem, plan, position.zone);
        position.deal.loops[UNITS] = unit_loop;
        if (nest->weights.buffer && !nest->has_chunks && (index == 0 || nest->patch.buffer))
            load_weights(nest, &position);
        over_zone(nest, position, nest->weights.buffer ? patch_and_chunks : over_streams);
    }
}

static void over_units(Nest *nest) {
    const Plan *plan = nest->plan;
    const Layer *layer = &nest->problem->layers[0];
    const int axis = plan_unit_axis(nest->problem, plan);
    Position position = {0};
    Index *index = &position.indices[axis];
    int groups =
        open_loop(nest, &position.indices[GROUPS], axis == GROUPS ? 1 : layer->groups, 1, 1);
    int units = open_loop(nest, index, axis == GROUPS ? layer->groups : layer->channels,
                          plan->unit_pes * plan->unit_share, plan->unit_share);
    int blocks = open_local_loop(nest, index, plan->unit_share, plan->block.extents[axis]);
    over_zones(nest, position, units);
    tiler_end(nest->tiler, blocks);
    tiler_end(nest->tiler, units);
    tiler_end(nest->tiler, groups);
}

static void allocate(Nest *nest) {
    Tiler *tiler = nest->tiler;
    const Problem *problem = nest->problem;
    const Plan *plan = nest->plan;
    const Deal deal = plan_deal(problem, plan, &plan->cover.zones[0]);
    int64_t between_bytes[2] = {0};
    if (plan->dataflow != DATAFLOW_OUTPUT_STATIONARY)
        nest->weights = tiler_lrm(tiler, "weights",
                                  most_weight_bytes(problem, plan, tile_channel_bytes), deal.pes);
    for (int layer = 0; layer < problem->layer_count; layer++) {
        const Tile tile = plan_tile(problem, plan, layer, &plan->block);
        if (layer == 0 && plan->dataflow != DATAFLOW_WEIGHT_STATIONARY && !problem->call->takes)
            nest->patch = tiler_lrm(tiler, "patch", tile_patch_bytes(&tile), deal.pes);
        if (nest->has_chunks)
            nest->sums = tiler_lrm(tiler, "sums", tile_sums_bytes(&tile), deal.pes);
        for (int side = 0; side < tile.layer->side_count; side++)
            nest->sides[layer][side] =
                tiler_lrm(tiler, "side", tile_side_bytes(&tile, side), deal.pes);
        if (layer + 1 < problem->layer_count)
            between_bytes[layer % 2] = MAX(between_bytes[layer % 2], tile_output_bytes(&tile));
        else if (!problem->call->keeps)
            nest->output = tiler_lrm(tiler, "output", tile_output_bytes(&tile), deal.pes);
        nest->tables[layer] = tiler_tables(tiler, &tile.layer->epilogue.tables);
    }
    for (int which = 0; which < 2 && between_bytes[which]; which++)
        nest->between[which] = tiler_lrm(tiler, "activations", between_bytes[which], deal.pes);
}

/* An image that lies over the PEs by its channels has its padding from the start. */
static void prepare_images(Tiler *tiler, const KernelCall *call) {
    if (call->takes && call->takes->distribution.pes[UNITS] == 1)
        tiler_shift_halo(tiler, call->takes);
    const Distribution *over = call->keeps ? &call->keeps->distribution : NULL;
    if (!over || over->pes[UNITS] == 1 ||
        over->before[ROWS] + over->before[COLUMNS] + over->after[ROWS] + over->after[COLUMNS] == 0)
        return;
    g_autoptr(Builder) builder = builder_new(tiler->machine, "padding");
    fill_write(builder, call->keeps->bytes, (uint32_t)over->padding);
    tiler_call(tiler, tiler_body(tiler, builder), &(Place){.buffer = call->keeps});
}

void product_write(Tiler *tiler, const void *problem, const void *plan) {
    g_autoptr(GPtrArray) written = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) constants =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, g_free);
    Nest nest = {tiler,
                 problem,
                 plan,
                 plan_chunks(problem, plan) > 1,
                 .written = written,
                 .constants = constants};
    prepare_images(tiler, nest.problem->call);
    allocate(&nest);
    if (tiler->error)
        return;
    if (nest.weights.buffer)
        over_units(&nest);
    else
        over_zones(&nest, (Position){0}, NO_LOOP);
}
