/* Tiling convolutions and matrix products, as its files see one another.
 *
 * In each iteration, copies bring every PE its operands, a body computes a block of outputs in
 * each, and a copy takes those away. A plan is a dataflow, a block, and how blocks are dealt to the
 * PEs. */
#ifndef COMPILER_SCHEDULE_TILING_PRODUCT_H
#define COMPILER_SCHEDULE_TILING_PRODUCT_H

#include "compiler/kernels/product/product.h"
#include "compiler/schedule/tiling/kernels.h"
#include "compiler/schedule/tiling/tiler.h"
#include "compiler/schedule/tiling/wish.h"

/* A product call's details. The layers own their bands and epilogues. */
typedef struct {
    int count;
    Layer layers[PRODUCT_MAX_LAYERS];
} Chain;

/* An operand along the axes of a layer's outputs. */
typedef struct {
    Reference start;
    int64_t image_bytes;
    Pitches pitches;
} Tensor;

/* Layers after the first are pointwise, and read the one before in LRM. */
typedef struct {
    const GpnpuMachine *machine;
    unsigned tuning;
    const KernelCall *call;
    int layer_count;
    Layer layers[PRODUCT_MAX_LAYERS];
    int64_t images, pixels[IMAGE_AXES]; /* of the output */
    Tensor input, output, sides[PRODUCT_MAX_LAYERS][LAYER_MAX_SIDES];
    Tensor weights; /* where they are not constant */
    Wish wish;
} Problem;

/* A rectangle of tiles, which iterations cover with rectangles of `pes`. */
typedef struct {
    int64_t origin[IMAGE_AXES]; /* in pixels */
    int64_t tile[IMAGE_AXES], tiles[IMAGE_AXES], pes[IMAGE_AXES];
} Zone;

/* Two for the whole tiles, and two for each strip of pixels that those leave over. */
enum { COVER_MAX_ZONES = 6 };

typedef struct {
    int count;
    Zone zones[COVER_MAX_ZONES];
} Cover;

typedef struct {
    Dataflow dataflow;
    /* The most that a body computes. A zone's tile may be less, and where an image stays in LRM it
     * may be more: a PE then goes through its tile block by block. */
    Block block;
    Cover cover;
    int64_t unit_pes;   /* PEs side by side with different groups or channels... */
    int64_t unit_share; /* ...so many of them apart, in whole blocks */
} Plan;

/* product.c */
Problem problem_of(const Tiler *tiler, const KernelCall *call);

/* cover.c */
/* Covers so many pixels with tiles of at most `tile`, in few iterations of at most `pes` tiles. */
Cover cover_pixels(const int64_t pixels[IMAGE_AXES], const int64_t tile[IMAGE_AXES], int64_t pes);
int64_t zone_iterations(const Zone *zone);

/* product_tiles.c */

/* The axis of the outputs along which PEs side by side differ. */
int plan_unit_axis(const Problem *problem, const Plan *plan);
/* The calls that one dot product takes. */
int64_t plan_chunks(const Problem *problem, const Plan *plan);
/* Whether a block of channels leaves out the chunks in which its weights are all zero. */
bool plan_skips_chunks(const Problem *problem, const Plan *plan);
/* The plan's block, as far as a zone has it. */
Block plan_block(const Plan *plan, const Zone *zone);
/* What a layer computes where the first computes `block`. Its batch is not yet chosen. */
Tile plan_tile(const Problem *problem, const Plan *plan, int index, const Block *block);
int64_t tile_patch_bytes(const Tile *tile);
int64_t tile_side_bytes(const Tile *tile, int side);
int64_t tile_output_bytes(const Tile *tile);
int64_t tile_sums_bytes(const Tile *tile);

/* The PEs of an iteration, each with its share of every axis. */
typedef struct {
    int64_t pes[PE_AXES], share[PE_AXES];
    bool is_ragged[PE_AXES]; /* the last iteration along it has fewer */
    int loops[PE_AXES];      /* those that are open */
} Deal;

Deal plan_deal(const Problem *problem, const Plan *plan, const Zone *zone);
Transfer patch_transfer(const Problem *problem, const Plan *plan, const Deal *deal,
                        const Tile *tile);
Transfer weights_transfer(const Problem *problem, const Plan *plan, const Deal *deal,
                          const Tile *tile, int64_t channel_bytes);
/* Of a side or, for -1, of the output. */
Transfer block_transfer(const Problem *problem, const Plan *plan, const Deal *deal,
                        const Tile *tile, const Tensor *far, int side);

/* product_plan.c and product_loops.c: a Planner's two functions. */
void product_propose(const Tiler *tiler, const void *given, Shortlist *shortlist);
void product_write(Tiler *tiler, const void *problem, const void *plan);

/* halo.c */
/* Fills the halo of an image that lies over the PEs by its pixels. */
void tiler_shift_halo(Tiler *tiler, Buffer *image);
/* The place of a PE's first own pixel. */
Reference image_interior(Buffer *image);

#endif
