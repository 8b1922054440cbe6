/* What a plan takes in LRM and in cycles. The counts here mirror the code of batch.c, routine.c and
 * pipeline.c, and a test holds them to the simulator's. */
#include "compiler/kernels/product/product.h"
#include "isa/encode.h"
#include "isa/timing.h"

enum {
    ROUND_CYCLES = 22, /* the call, the waits, and starting a load and a store */
    SETUP_CYCLES = 30,
    CHANNEL_CYCLES = 12, /* where weights are in LRM: the pointers and loops of a channel... */
    ROW_CYCLES = 4,      /* ...and of a row of its pixels */
    QUEUEING_CYCLES = 3, /* for each further hardware transfer that a transfer takes */
    TURN_CODE_BYTES = 150,
    MAX_ACCUMULATORS = 12, /* a pool takes as many again */
    MAX_BANDED_CHANNELS = 2048,
};

/* The rounds in which a plan goes through each of its axes. */
typedef struct {
    int64_t pixels, groups, channels, chunks;
} RoundCounts;

static RoundCounts count_rounds(const Problem *problem, const Plan *plan) {
    const Layer *layer = &problem->layers[0];
    const Block *block = &plan->block;
    bool by_groups = units_are_groups(problem, plan->spread);
    return (RoundCounts){
        .pixels = problem->images * plan->cover.rounds,
        .groups = divide_up(layer->groups, block->groups * (by_groups ? plan->unit_pes : 1)),
        .channels = divide_up(layer->channels, block->channels * (by_groups ? 1 : plan->unit_pes)),
        .chunks = divide_up(layer->taps[ROWS], block->taps[ROWS]) *
                  divide_up(layer->taps[COLUMNS], block->taps[COLUMNS]) *
                  divide_up(layer->depth, block->depth),
    };
}

static int64_t patch_loads(const Plan *plan, const RoundCounts *counts) {
    if (plan->spread == SPREAD_CHANNELS)
        return 0;
    bool serves_all_channels = plan->spread == SPREAD_PIXELS && counts->chunks == 1;
    return counts->pixels * counts->groups * counts->chunks *
           (serves_all_channels ? 1 : counts->channels);
}

static int64_t weight_loads(const Plan *plan, const RoundCounts *counts) {
    if (plan->spread == SPREAD_PIXELS)
        return 0;
    /* Each shape of round puts the channels in other PEs. */
    const Zone *zone = &plan->cover.zones[0];
    bool one_shape =
        plan->spread == SPREAD_CHANNELS ||
        (plan->cover.zones[1].tiles[ROWS] == 0 && zone->tiles[ROWS] % zone->pes[ROWS] == 0 &&
         zone->tiles[COLUMNS] % zone->pes[COLUMNS] == 0);
    return counts->groups * counts->channels * (one_shape ? 1 : counts->pixels);
}

static int64_t channel_bytes(const Problem *problem, const Plan *plan) {
    const Layer *layer = &problem->layers[0];
    g_auto(Dots) dots = dots_new(problem, layer, plan->spread, &plan->block, ANY_CHANNEL);
    return resident_channel_bytes(layer, &dots);
}

Footprint plan_footprint(const Problem *problem, const Plan *plan) {
    const Layer *layer = &problem->layers[0];
    const Block *block = &plan->block;
    RoundCounts counts = count_rounds(problem, plan);
    Footprint footprint = {
        .patch_copies = 1 + (plan->overlap_loads && patch_loads(plan, &counts) > 1),
        .weights_copies = 1 + (plan->overlap_loads && weight_loads(plan, &counts) > 1),
        .output_copies =
            1 + (plan->overlap_stores && counts.pixels * counts.groups * counts.channels > 1),
    };
    if (plan->spread != SPREAD_CHANNELS)
        footprint.patch = round_up(patch_pitches(layer, block).image, WORD_BYTES);
    if (plan->spread != SPREAD_PIXELS)
        footprint.weights = block->groups * block->channels * channel_bytes(problem, plan);
    if (counts.chunks > 1)
        footprint.sums =
            block_outputs(block) * layer_positions(layer) * layer_sums(layer) * WORD_BYTES;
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

/* Code stalls the pipeline, while constants mostly arrive behind earlier work. */
static double weighted_bytes(int64_t instructions, int64_t constant_bytes) {
    return 1.25 * (double)(instructions * ISA_MAX_INSTRUCTION_BYTES) + 0.5 * (double)constant_bytes;
}

static double fetch_cycles(const Problem *problem, double bytes) {
    return (double)isa_external_link_cycles(problem->machine, ISA_ENGINE_READ, (int64_t)bytes, 1);
}

/* The ALU instructions of one output. */
static int64_t alu_count(const Layer *layer, int64_t chunks) {
    int64_t pool = layer_positions(layer);
    int64_t count = pool * layer->epilogue.members * (layer->epilogue.digits - 1) * 2 +
                    pool * layer->epilogue.members - 1 + layer_record_count(layer);
    if (layer->epilogue.squares)
        count += layer->epilogue.members;
    return count + (chunks - 1) * 2 * pool * layer_sums(layer);
}

/* The cycles that a batch waits for results, which its other outputs partly fill. */
static int64_t result_waits(const Problem *problem, const Layer *layer, int64_t batch) {
    const GpnpuMachine *machine = problem->machine;
    int64_t multiplies = layer_record_count(layer) > 1;
    multiplies += layer->epilogue.squares;
    return MAX(machine->mac_latency - batch * layer->epilogue.members, 0) +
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
    int64_t again = layer_positions(layer) - 1;
    return again ? 1 + restart + (again - 1) * MAX(restart - batch * layer->epilogue.members, 1)
                 : 0;
}

static Effort streamed_effort(const Problem *problem, const Layer *layer, const Block *block,
                              const RoundCounts *counts, const Unrolling *unrolling,
                              const Dots *dots) {
    int64_t pool = layer_positions(layer);
    int64_t outputs = block->groups * block->channels;
    int64_t group_batches = divide_up(block->groups, batch_groups(block, unrolling));
    int64_t batches = group_batches * divide_up(block->channels, unrolling->batch);
    int64_t batch = divide_up(outputs, batches);
    int64_t record_cycles = divide_up(sizeof(IsaRequantiser), problem->machine->bus_width) - 1;
    double alu =
        (double)(alu_count(layer, counts->chunks) + record_cycles * layer_record_count(layer));
    double per_pixel =
        (double)outputs * ((double)(pool * dots->cycles) + alu / (double)counts->chunks) +
        (double)(batches * (result_waits(problem, layer, batch) +
                            seek_cycles(problem, layer, batch, dots)) +
                 2 * group_batches + problem->machine->bus_restart_cycles);
    int64_t written = unrolling->banded ? outputs : batch * (1 + (outputs % batch != 0));
    int64_t instructions = written * (pool * dots->instructions + alu_count(layer, 1));
    /* The first chunk, the last and those between have a routine each. */
    int64_t routines = MIN(counts->chunks, 3);
    return (Effort){
        .cycles = per_pixel * (double)(block->tile[ROWS] * block->tile[COLUMNS]),
        .fetched_bytes = weighted_bytes(instructions * routines, layer->groups * layer->channels *
                                                                     counts->chunks * dots->bytes),
    };
}

static double effort_cost(const Problem *problem, Effort effort, int64_t rounds) {
    return effort.cycles * (double)rounds + fetch_cycles(problem, effort.fetched_bytes);
}

static bool may_be_banded(const Problem *problem, const Layer *layer, const Block *block,
                          const RoundCounts *counts) {
    return (problem->tuning & TUNE_SKIP_ZEROS) && layer->constant && layer->groups == 1 &&
           counts->chunks == 1 && block->channels == layer->channels &&
           layer->channels <= MAX_BANDED_CHANNELS &&
           layer->banded_depth * 2 < layer->channels * layer->epilogue.members * layer->depth;
}

static Effort choose_unrolling(const Problem *problem, int index, Plan *plan,
                               const RoundCounts *counts, int64_t rounds) {
    const Layer *layer = &problem->layers[index];
    const Block block = layer_block(problem, index, &plan->block);
    g_auto(Dots) dots = dots_new(problem, layer, SPREAD_PIXELS, &block, ANY_CHANNEL);
    Unrolling *chosen = &plan->unrolling[index];
    *chosen = (Unrolling){.batch = 1};
    Effort best = streamed_effort(problem, layer, &block, counts, chosen, &dots);
    for (int64_t batch = 2; batch * layer_sums(layer) <= MAX_ACCUMULATORS; batch++) {
        Unrolling unrolling = {.batch = batch};
        Effort effort = streamed_effort(problem, layer, &block, counts, &unrolling, &dots);
        if (effort_cost(problem, effort, rounds) < effort_cost(problem, best, rounds)) {
            best = effort;
            *chosen = unrolling;
        }
    }
    if (!may_be_banded(problem, layer, &block, counts))
        return best;
    /* The average row stands for all. */
    double share = (double)layer->banded_depth /
                   (double)(layer->channels * layer->epilogue.members * layer->depth);
    dots.cycles = (int64_t)((double)dots.cycles * share) + layer_sums(layer);
    dots.bytes = (int64_t)((double)dots.bytes * share);
    const Unrolling banded = {.batch = 1, .banded = true};
    Effort effort = streamed_effort(problem, layer, &block, counts, &banded, &dots);
    if (effort_cost(problem, effort, rounds) >= effort_cost(problem, best, rounds))
        return best;
    *chosen = banded;
    return effort;
}

static bool resident_effort(const Problem *problem, const Plan *plan, Effort *effort) {
    const Layer *layer = &problem->layers[0];
    const Block *block = &plan->block;
    g_auto(Dots) dots = dots_new(problem, layer, plan->spread, block, ANY_CHANNEL);
    int64_t pool = layer_positions(layer);
    int64_t held = resident_channel_registers(layer, plan->spread, &dots);
    if (held + (int64_t)layer_sums(layer) * (pool > 1 ? 2 : 1) > ISA_REGISTERS)
        return false;
    int64_t per_pixel = pool * dots.cycles + alu_count(layer, 1) +
                        MAX(result_waits(problem, layer, 1), 1) + (pool - 1) * 2;
    if (plan->spread == SPREAD_CHANNELS) {
        /* Runs that follow one another in OCM need no restart between them. */
        const Dot *last = &dots.members[layer->epilogue.members - 1];
        bool follow = layer->epilogue.members > 1 && last->band.first == dots.members[0].band.end;
        int64_t seeks =
            pool * (follow ? dots.instructions / layer->epilogue.members : dots.instructions);
        per_pixel += seeks * problem->machine->bus_restart_cycles - 1;
    }
    int64_t per_channel = divide_up(held, REQUANTISER_WORDS) + CHANNEL_CYCLES +
                          block->tile[ROWS] * (block->tile[COLUMNS] * per_pixel + ROW_CYCLES);
    *effort = (Effort){
        .cycles = (double)(block->groups * block->channels * per_channel),
        .fetched_bytes = weighted_bytes(pool * dots.instructions * 2 + alu_count(layer, 1),
                                        layer->groups * layer->channels * dots.bytes),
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
    return cycles +
           (double)(count - 1) * (cycles - hidden + (double)(cost.queued - 1) * QUEUEING_CYCLES);
}

static Round typical_round(const Plan *plan) {
    const Zone *zone = &plan->cover.zones[0];
    return (Round){.shape = {{zone->pes[ROWS], zone->pes[COLUMNS], plan->unit_pes}, plan->block}};
}

bool plan_evaluate(const Problem *problem, Plan *plan) {
    RoundCounts counts = count_rounds(problem, plan);
    int64_t stores = counts.pixels * counts.groups * counts.channels;
    int64_t rounds = stores * counts.chunks;
    Effort effort = {0};
    if (plan->spread != SPREAD_PIXELS && !resident_effort(problem, plan, &effort))
        return false;
    for (int index = 0; plan->spread == SPREAD_PIXELS && index < problem->layer_count; index++) {
        Effort own = choose_unrolling(problem, index, plan, &counts, rounds);
        effort = (Effort){effort.cycles + own.cycles, effort.fetched_bytes + own.fetched_bytes};
    }
    double each = effort.cycles + ROUND_CYCLES;
    Round round = typical_round(plan);
    Transfer output = output_transfer(problem, plan->spread, &round);
    double storing = exposed_cycles(problem, &output, stores, plan->overlap_stores,
                                    each * (double)counts.chunks);
    /* While the pipeline waits for a store, the next load goes on too. */
    double slack = each + (plan->overlap_stores && rounds > 1 ? storing / (double)rounds : 0);
    Transfer patch = patch_transfer(problem, plan->spread, &round);
    double loading =
        exposed_cycles(problem, &patch, patch_loads(plan, &counts), plan->overlap_loads, slack);
    if (plan->spread != SPREAD_PIXELS) {
        Transfer weights =
            weights_transfer(problem, plan->spread, &round, channel_bytes(problem, plan));
        if (plan->spread == SPREAD_BOTH)
            slack = MAX(slack - (double)transfer_cost(problem->machine, &patch).cycles, 0);
        loading += exposed_cycles(problem, &weights, weight_loads(plan, &counts),
                                  plan->overlap_loads, slack);
    }
    double cycles = SETUP_CYCLES + each * (double)rounds + loading + storing;
    plan->cycles = (int64_t)cycles;
    /* The first and the last round have code of their own beside the loop's. */
    plan->cost = cycles + fetch_cycles(problem, effort.fetched_bytes +
                                                    (double)(TURN_CODE_BYTES * MIN(rounds, 4)));
    return true;
}
