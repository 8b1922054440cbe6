/* What a plan takes in LRM and in cycles. The counts here mirror the code of routine.c and
 * pipeline.c, and a test holds them to the simulator's. */
#include "compiler/kernels/product/product.h"
#include "isa/timing.h"

enum {
    ROUND_CYCLES = 22, /* the call, the waits, and starting a load and a store */
    SETUP_CYCLES = 30,
    MAX_ACCUMULATORS = 12, /* a pool takes as many again */
    MAX_BANDED_CHANNELS = 128,
    INSTRUCTION_BYTES = 8,
};

/* The rounds in which a plan goes through each of its axes. */
typedef struct {
    int64_t pixels, groups, channels, chunks;
} Turns;

static Turns plan_turns(const Problem *problem, const Plan *plan) {
    const Layer *layer = &problem->layers[0];
    const Block *block = &plan->block;
    bool by_groups = units_are_groups(problem, plan->spread);
    return (Turns){
        .pixels = problem->images * plan->cover.rounds,
        .groups = divide_up(layer->groups, block->groups * (by_groups ? plan->unit_pes : 1)),
        .channels = divide_up(layer->channels, block->channels * (by_groups ? 1 : plan->unit_pes)),
        .chunks = divide_up(layer->taps[ROWS], block->taps[ROWS]) *
                  divide_up(layer->taps[COLUMNS], block->taps[COLUMNS]) *
                  divide_up(layer->depth, block->depth),
    };
}

static int64_t patch_loads(const Plan *plan, const Turns *turns) {
    if (plan->spread == SPREAD_CHANNELS)
        return 0;
    bool serves_all_channels = plan->spread == SPREAD_PIXELS && turns->chunks == 1;
    return turns->pixels * turns->groups * turns->chunks *
           (serves_all_channels ? 1 : turns->channels);
}

static int64_t weight_loads(const Plan *plan, const Turns *turns) {
    if (plan->spread == SPREAD_PIXELS)
        return 0;
    /* Each shape of round puts the channels in other PEs. */
    const Zone *zone = &plan->cover.zones[0];
    bool one_shape =
        plan->spread == SPREAD_CHANNELS ||
        (plan->cover.zones[1].tiles[ROWS] == 0 && zone->tiles[ROWS] % zone->pes[ROWS] == 0 &&
         zone->tiles[COLUMNS] % zone->pes[COLUMNS] == 0);
    return turns->groups * turns->channels * (one_shape ? 1 : turns->pixels);
}

static int64_t channel_bytes(const Problem *problem, const Plan *plan) {
    const Layer *layer = &problem->layers[0];
    g_auto(Dots) dots = dots_new(problem, layer, plan->spread, &plan->block, ANY_CHANNEL);
    return resident_channel_bytes(layer, &dots);
}

Footprint plan_footprint(const Problem *problem, const Plan *plan) {
    const Layer *layer = &problem->layers[0];
    const Block *block = &plan->block;
    Turns turns = plan_turns(problem, plan);
    Footprint footprint = {
        .patch_copies = 1 + (plan->overlap_loads && patch_loads(plan, &turns) > 1),
        .weights_copies = 1 + (plan->overlap_loads && weight_loads(plan, &turns) > 1),
        .output_copies =
            1 + (plan->overlap_stores && turns.pixels * turns.groups * turns.channels > 1),
    };
    if (plan->spread != SPREAD_CHANNELS)
        footprint.patch = round_up(patch_pitches(layer, block).image, WORD_BYTES);
    if (plan->spread != SPREAD_PIXELS)
        footprint.weights = block->groups * block->channels * channel_bytes(problem, plan);
    if (turns.chunks > 1)
        footprint.sums = block_outputs(block) * layer->pool[ROWS] * layer->pool[COLUMNS] *
                         layer_sums(layer) * WORD_BYTES;
    for (int index = 0; index < problem->layer_count; index++) {
        Block own = layer_block(problem, index, block);
        int64_t *bytes =
            index + 1 < problem->layer_count ? &footprint.between[index] : &footprint.output;
        *bytes = round_up(block_outputs(&own) * problem->layers[index].output_bytes, WORD_BYTES);
    }
    return footprint;
}

int64_t footprint_bytes(const Footprint *footprint) {
    int64_t bytes = footprint->patch * footprint->patch_copies +
                    footprint->weights * footprint->weights_copies + footprint->sums +
                    footprint->output * footprint->output_copies;
    for (int index = 0; index < PRODUCT_MAX_LAYERS; index++)
        bytes += footprint->between[index];
    return bytes;
}

/* Of a routine, for one round. */
typedef struct {
    double cycles, fetched_bytes;
} Effort;

static double fetch_cycles(const Problem *problem, double bytes) {
    return (double)isa_external_link_cycles(problem->machine, ISA_ENGINE_READ, (int64_t)bytes, 1);
}

/* The ALU instructions of one output. */
static int64_t alu_count(const Layer *layer, int64_t chunks) {
    int64_t pool = layer->pool[ROWS] * layer->pool[COLUMNS];
    int64_t count = pool * layer->members * (layer->digits - 1) * 2 + pool * layer->members - 1 +
                    layer_record_count(layer);
    if (layer->node->product.combination == COMBINE_SQUARES)
        count += layer->members;
    return count + (chunks - 1) * 2 * pool * layer_sums(layer);
}

/* The cycles that a batch waits for results, which its other outputs partly fill. */
static int64_t result_waits(const Problem *problem, const Layer *layer, int64_t batch) {
    const GpnpuMachine *machine = problem->machine;
    int64_t multiplies = layer_record_count(layer) > 1;
    multiplies += layer->node->product.combination == COMBINE_SQUARES;
    return MAX(machine->mac_latency - batch * layer->members, 0) +
           multiplies * MAX(machine->multiply_latency - batch, 0);
}

/* The cycles that a batch spends on restarting the bus. */
static int64_t seek_cycles(const Problem *problem, const Layer *layer, int64_t batch,
                           const Dots *dots) {
    int64_t restart = problem->machine->bus_restart_cycles;
    if (!layer->constant)
        return 2 + restart * (2 + (dots->bytes == problem->weights.channel
                                       ? 0
                                       : batch * dots->instructions - 1));
    int64_t again = layer->pool[ROWS] * layer->pool[COLUMNS] - 1;
    return again ? 1 + restart + (again - 1) * MAX(restart - batch * layer->members, 1) : 0;
}

static Effort streamed_effort(const Problem *problem, const Layer *layer, const Block *block,
                              const Turns *turns, const Unrolling *unrolling, const Dots *dots) {
    int64_t pool = layer->pool[ROWS] * layer->pool[COLUMNS];
    int64_t outputs = block->groups * block->channels;
    int64_t group_batches = divide_up(block->groups, batch_groups(block, unrolling));
    int64_t batches = group_batches * divide_up(block->channels, unrolling->batch);
    int64_t batch = divide_up(outputs, batches);
    int64_t record_cycles = divide_up(sizeof(IsaRequantiser), problem->machine->bus_width) - 1;
    double alu =
        (double)(alu_count(layer, turns->chunks) + record_cycles * layer_record_count(layer));
    double per_pixel =
        (double)outputs * ((double)(pool * dots->cycles) + alu / (double)turns->chunks) +
        (double)(batches * (result_waits(problem, layer, batch) +
                            seek_cycles(problem, layer, batch, dots)) +
                 2 * group_batches + problem->machine->bus_restart_cycles);
    int64_t written = unrolling->banded ? outputs : batch * (1 + (outputs % batch != 0));
    int64_t code = written * (pool * dots->instructions + alu_count(layer, 1)) * INSTRUCTION_BYTES;
    return (Effort){
        .cycles = per_pixel * (double)(block->tile[ROWS] * block->tile[COLUMNS]),
        /* Code stalls the pipeline, while constants mostly arrive behind earlier work. */
        .fetched_bytes =
            1.25 * (double)(code * MIN(turns->chunks, 3)) +
            0.5 * (double)(layer->groups * layer->channels * turns->chunks * dots->bytes),
    };
}

static double effort_cost(const Problem *problem, Effort effort, int64_t rounds) {
    return effort.cycles * (double)rounds + fetch_cycles(problem, effort.fetched_bytes);
}

static bool may_be_banded(const Problem *problem, const Layer *layer, const Block *block,
                          const Turns *turns) {
    return (problem->tuning & TUNE_SKIP_ZEROS) && layer->constant && layer->groups == 1 &&
           turns->chunks == 1 && block->channels == layer->channels &&
           layer->channels <= MAX_BANDED_CHANNELS &&
           layer->banded_depth * 2 < layer->channels * layer->members * layer->depth;
}

static Effort choose_unrolling(const Problem *problem, int index, Plan *plan, const Turns *turns,
                               int64_t rounds) {
    const Layer *layer = &problem->layers[index];
    const Block block = layer_block(problem, index, &plan->block);
    g_auto(Dots) dots = dots_new(problem, layer, SPREAD_PIXELS, &block, ANY_CHANNEL);
    Unrolling *chosen = &plan->unrolling[index];
    *chosen = (Unrolling){.batch = 1};
    Effort best = streamed_effort(problem, layer, &block, turns, chosen, &dots);
    for (int64_t batch = 2; batch * layer_sums(layer) <= MAX_ACCUMULATORS; batch++) {
        Unrolling unrolling = {.batch = batch};
        Effort effort = streamed_effort(problem, layer, &block, turns, &unrolling, &dots);
        if (effort_cost(problem, effort, rounds) < effort_cost(problem, best, rounds)) {
            best = effort;
            *chosen = unrolling;
        }
    }
    if (!may_be_banded(problem, layer, &block, turns))
        return best;
    /* The average row stands for all. */
    double share =
        (double)layer->banded_depth / (double)(layer->channels * layer->members * layer->depth);
    dots.cycles = (int64_t)((double)dots.cycles * share) + layer_sums(layer);
    dots.bytes = (int64_t)((double)dots.bytes * share);
    const Unrolling banded = {.batch = 1, .banded = true};
    Effort effort = streamed_effort(problem, layer, &block, turns, &banded, &dots);
    if (effort_cost(problem, effort, rounds) >= effort_cost(problem, best, rounds))
        return best;
    *chosen = banded;
    return effort;
}

static bool resident_effort(const Problem *problem, const Plan *plan, Effort *effort) {
    const Layer *layer = &problem->layers[0];
    const Block *block = &plan->block;
    g_auto(Dots) dots = dots_new(problem, layer, plan->spread, block, ANY_CHANNEL);
    int64_t pool = layer->pool[ROWS] * layer->pool[COLUMNS];
    int64_t held = (int64_t)layer_record_count(layer) * RECORD_WORDS +
                   (plan->spread == SPREAD_BOTH ? dots.bytes / WORD_BYTES : 0);
    if (held + (int64_t)layer_sums(layer) * (pool > 1 ? 2 : 1) > ISA_REGISTERS)
        return false;
    int64_t per_pixel = pool * dots.cycles + alu_count(layer, 1) +
                        MAX(result_waits(problem, layer, 1), 1) + (pool - 1) * 2;
    if (plan->spread == SPREAD_CHANNELS) {
        /* Runs that follow one another in OCM need no restart between them. */
        const Dot *last = &dots.members[layer->members - 1];
        bool follow = layer->members > 1 && last->band.first == dots.members[0].band.end;
        int64_t seeks = pool * (follow ? dots.instructions / layer->members : dots.instructions);
        per_pixel += seeks * problem->machine->bus_restart_cycles - 1;
    }
    int64_t per_channel = divide_up(held, RECORD_WORDS) + 12 +
                          block->tile[ROWS] * (block->tile[COLUMNS] * per_pixel + 4);
    *effort = (Effort){
        .cycles = (double)(block->groups * block->channels * per_channel),
        .fetched_bytes = 1.25 * (double)((pool * dots.instructions * 2 + alu_count(layer, 1)) *
                                         INSTRUCTION_BYTES) +
                         0.5 * (double)(layer->groups * layer->channels * dots.bytes),
    };
    return true;
}

/* What `count` transfers add to rounds of `round_cycles`, behind which they may hide. */
static double exposed_cycles(const Problem *problem, const Transfer *transfer, int64_t count,
                             bool overlaps, double round_cycles) {
    if (count == 0)
        return 0;
    TransferCost cost = transfer_cost(problem->machine, transfer);
    double cycles = (double)cost.cycles;
    /* The pipeline stands still until the last transfer has a place in the queue. */
    double queueable = (double)problem->machine->dma_queue_depth / (double)cost.queued;
    double hidden = overlaps ? MIN(cycles * MIN(queueable, 1), round_cycles) : 0;
    return cycles + (double)(count - 1) * (cycles - hidden + (double)(cost.queued - 1) * 3);
}

static Round typical_round(const Plan *plan) {
    const Zone *zone = &plan->cover.zones[0];
    return (Round){.shape = {{zone->pes[ROWS], zone->pes[COLUMNS], plan->unit_pes}, plan->block}};
}

bool plan_evaluate(const Problem *problem, Plan *plan) {
    Turns turns = plan_turns(problem, plan);
    int64_t stores = turns.pixels * turns.groups * turns.channels;
    int64_t rounds = stores * turns.chunks;
    Effort effort = {0};
    if (plan->spread != SPREAD_PIXELS && !resident_effort(problem, plan, &effort))
        return false;
    for (int index = 0; plan->spread == SPREAD_PIXELS && index < problem->layer_count; index++) {
        Effort own = choose_unrolling(problem, index, plan, &turns, rounds);
        effort = (Effort){effort.cycles + own.cycles, effort.fetched_bytes + own.fetched_bytes};
    }
    double each = effort.cycles + ROUND_CYCLES;
    Round round = typical_round(plan);
    Transfer output = output_transfer(problem, plan->spread, &round);
    double storing =
        exposed_cycles(problem, &output, stores, plan->overlap_stores, each * (double)turns.chunks);
    /* While the pipeline waits for a store, the next load goes on too. */
    double slack = each + (plan->overlap_stores && rounds > 1 ? storing / (double)rounds : 0);
    Transfer patch = patch_transfer(problem, plan->spread, &round);
    double loading =
        exposed_cycles(problem, &patch, patch_loads(plan, &turns), plan->overlap_loads, slack);
    if (plan->spread != SPREAD_PIXELS) {
        Transfer weights =
            weights_transfer(problem, plan->spread, &round, channel_bytes(problem, plan));
        if (plan->spread == SPREAD_BOTH)
            slack = MAX(slack - (double)transfer_cost(problem->machine, &patch).cycles, 0);
        loading += exposed_cycles(problem, &weights, weight_loads(plan, &turns),
                                  plan->overlap_loads, slack);
    }
    double cycles = SETUP_CYCLES + each * (double)rounds + loading + storing;
    plan->cycles = (int64_t)cycles;
    /* The first and the last round have code of their own beside the loop's. */
    plan->cost =
        cycles + fetch_cycles(problem, effort.fetched_bytes + 150.0 * (double)MIN(rounds, 4));
    return true;
}
