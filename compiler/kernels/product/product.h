/* The kernel for convolutions and matrix products, as its parts see one another.
 *
 * Both are the same problem: every output is a dot product of a patch of the input with a row of
 * weights. A matmul is a 1 x 1 convolution whose rows are pixels and whose batches are groups.
 *
 * The work goes in *rounds*. In each, DMA brings every PE its operands, one routine computes a
 * *block* of outputs in each PE, and DMA takes those away. The planner chooses the block, and one
 * of three ways to spread blocks over the array, by the cycles that it predicts. */
#ifndef COMPILER_KERNELS_PRODUCT_PRODUCT_H
#define COMPILER_KERNELS_PRODUCT_PRODUCT_H

#include "compiler/arithmetic/requantisers.h"
#include "compiler/code/transfer.h"
#include "compiler/kernels/kernels.h"

/* The axes along which PEs take different blocks. A unit is a group or a channel. */
enum { ROWS, COLUMNS, UNITS, IMAGE_AXES = UNITS, PE_AXES };

/* The input channels outside of which some rows of weights are all zero. */
typedef struct {
    int64_t first, end;
} Band;

/* One conv or matmul, as far as a piece has it. */
typedef struct {
    const Node *node;
    int64_t taps[IMAGE_AXES], stride[IMAGE_AXES], dilation[IMAGE_AXES], pool[IMAGE_AXES];
    int64_t depth;                      /* input channels of a group */
    int64_t groups, channels;           /* output channels of a group, members combined */
    int64_t first_group, first_channel; /* of the piece, within the node's */
    int64_t all_channels;               /* of one of the node's groups */
    Epilogue epilogue;
    int input_bytes, output_bytes;
    bool constant; /* whether the weights are */
    Band bands[PRODUCT_MAX_MEMBERS];
    int64_t banded_depth; /* the sum, over all rows, of each one's own band */
} Layer;

/* How a tensor lies in OCM, or a patch of it in LRM, in bytes. */
typedef struct {
    int64_t address, image, pixel[IMAGE_AXES], group, channel;
} Pitches;

/* Layers after the first are pointwise, and read the one before in LRM. */
typedef struct {
    const GpnpuMachine *machine;
    unsigned tuning;
    int layer_count;
    Layer layers[PRODUCT_MAX_LAYERS];
    int64_t images, pixels[IMAGE_AXES]; /* of the output */
    Pitches input, output;
    Pitches weights; /* where they are not constant */
} Problem;

typedef enum {
    SPREAD_PIXELS,   /* each PE has its own patch, and the weights come over the bus */
    SPREAD_CHANNELS, /* each PE has its own weights, and the patches come over the bus */
    SPREAD_BOTH,     /* each PE has both, a channel's weights in registers: for short rows */
} Spread;

/* What a PE does in a round. Where taps or depth are less than the layer's, a dot product takes
 * several rounds, and its sum waits in LRM between them. */
typedef struct {
    int64_t tile[IMAGE_AXES], groups, channels;
    int64_t taps[IMAGE_AXES], depth;
    /* Whether the dot products begin in an earlier round, and end in a later one. */
    int64_t resumes, suspends;
} Block;

/* A rectangle of tiles, which rounds cover with rectangles of `pes`. */
typedef struct {
    int64_t origin[IMAGE_AXES], tiles[IMAGE_AXES], pes[IMAGE_AXES];
} Zone;

typedef struct {
    Zone zones[2]; /* the second may be empty */
    int64_t rounds;
} Cover;

/* How a layer's routine is written where weights come over the bus. */
typedef struct {
    int64_t batch; /* outputs in flight at once, which hides latencies */
    bool banded;   /* every channel has its own code, which multiplies only its own band */
} Unrolling;

typedef struct {
    Spread spread;
    Block block;
    Cover cover;
    int64_t unit_pes; /* PEs side by side with different groups or channels */
    Unrolling unrolling[PRODUCT_MAX_LAYERS];
    bool overlap_loads, overlap_stores;
    int64_t cycles; /* predicted */
    double cost;    /* the cycles, and what its code and constants take to fetch */
} Plan;

typedef struct {
    int64_t pes[PE_AXES];
    Block block;
} RoundShape;

typedef struct {
    RoundShape shape;
    int64_t image, pixel[IMAGE_AXES], group, channel, tap[IMAGE_AXES], depth; /* where it starts */
} Round;

/* problem.c */

Problem problem_of(const GpnpuMachine *machine, unsigned tuning, const Task *piece);
/* The row of the node's weights for a result, and for one of its members. */
int64_t layer_result_row(const Layer *layer, int64_t group, int64_t channel);
int64_t layer_row(const Layer *layer, int64_t group, int64_t channel, int member);
Band layer_band(const Layer *layer, int64_t first_channel, int64_t count, int member);
/* The block that layer `index` computes in a round whose first layer computes `block`. */
Block layer_block(const Problem *problem, int index, const Block *block);
/* The pixels that one output is pooled from. */
int64_t layer_positions(const Layer *layer);
/* Accumulators for one output at one position of its pool. */
int layer_sums(const Layer *layer);
int64_t block_outputs(const Block *block);

/* dot.c */

/* One MAC instruction. */
typedef struct {
    int64_t input_offset, weight_offset; /* bytes */
    int64_t length;                      /* elements */
} Run;

/* A dot product as MAC instructions, and the layout of the weights that they read. */
typedef struct {
    GArray *runs;
    GArray *tap_offsets; /* int64_t: where each tap's weights begin, in bytes */
    Band band;
    int64_t bytes, cycles;
} Dot;

/* What a patch takes of the input along one axis: `count` pixels, `step` apart. */
typedef struct {
    int64_t count, step;
} Reach;

Reach patch_reach(const Layer *layer, const Block *block, int axis);
/* Of a patch in LRM; `image` is its size. */
Pitches patch_pitches(const Layer *layer, const Block *block);
/* Bytes from one pixel of the input to the one `distance` further, where the routine reads it. */
int64_t patch_distance(const Problem *problem, const Layer *layer, Spread spread,
                       const Block *block, int axis, int64_t distance);

/* The dots of one output, one for each member. */
typedef struct {
    Dot members[PRODUCT_MAX_MEMBERS];
    int count;
    int64_t bytes, cycles, instructions;
} Dots;

/* `channel` is the one whose own bands to use, or ANY_CHANNEL for the layer's. */
enum { ANY_CHANNEL = -1 };
Dots dots_new(const Problem *problem, const Layer *layer, Spread spread, const Block *block,
              int64_t channel);
void dots_clear(Dots *dots);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Dots, dots_clear)

/* pack.c */

/* A *record* is a requantiser among the constants. */
static inline int layer_record_count(const Layer *layer) {
    return layer->epilogue.requantiser_count;
}

/* A batch's extent in groups, which is 1 unless a group has fewer channels than a batch. */
int64_t batch_groups(const Block *block, const Unrolling *unrolling);
/* Appends all that the bus brings in `round`, in the order that its routine reads it. */
void pack_stream(GByteArray *packed, const Problem *problem, const Plan *plan, const Round *round);
/* Appends, channel after channel, what a PE holds for each: its records and then its weights. */
void pack_resident(GByteArray *packed, const Problem *problem, const Plan *plan);
/* Appends the records of each channel, for weights that are not constant. */
void pack_records(GByteArray *packed, const Layer *layer);
/* Where the weights are in LRM: what one channel takes there, and of the registers. */
int64_t resident_channel_bytes(const Layer *layer, const Dots *dots);
int resident_channel_registers(const Layer *layer, Spread spread, const Dots *dots);

/* cover.c */

/* Covers tiles[ROWS] x tiles[COLUMNS] in the fewest rounds of at most `pes` tiles. */
Cover cover_tiles(const int64_t tiles[IMAGE_AXES], int64_t pes);

/* traffic.c */

/* Whether PEs side by side take different groups, or else different channels. */
bool units_are_groups(const Problem *problem, Spread spread);
/* Each transfer has the round's own address as `far`, and 0 as `near`. */
Transfer patch_transfer(const Problem *problem, Spread spread, const Round *round);
Transfer weights_transfer(const Problem *problem, Spread spread, const Round *round,
                          int64_t channel_bytes);
Transfer output_transfer(const Problem *problem, Spread spread, const Round *round);

/* plan.c and cost.c */

/* What the plan's buffers take in LRM, each copy. */
typedef struct {
    int64_t patch, weights, sums, output;
    int64_t between[PRODUCT_MAX_LAYERS]; /* the output of each layer but the last */
    int patch_copies, weights_copies, output_copies;
} Footprint;

Footprint plan_footprint(const Problem *problem, const Plan *plan);
int64_t footprint_bytes(const Footprint *footprint);
/* Chooses the plan's unrolling and works out its cycles and cost. False where the registers do not
 * suffice. */
bool plan_evaluate(const Problem *problem, Plan *plan);
/* False where nothing fits the LRM, as a chain of layers or a very wide pool may not. */
bool plan_best(const Problem *problem, Plan *plan);

/* routine.c */

/* What a routine is given: x registers that it leaves as they are, and offsets in LRM. */
typedef struct {
    int patch, weights, output; /* LRM addresses */
    int bus, records;           /* OCM addresses */
    int32_t sums, between[PRODUCT_MAX_LAYERS];
} Arguments;

void emit_bounds(Builder *builder, const Layer *layer);
void emit_block(Builder *builder, const Problem *problem, const Plan *plan, const Block *block,
                const Arguments *arguments);

/* rounds.c and pipeline.c */

/* Every Round, in the order that they run. */
GArray *plan_rounds(const Problem *problem, const Plan *plan);
void emit_pipeline(Builder *builder, const Problem *problem, const Plan *plan);

#endif
