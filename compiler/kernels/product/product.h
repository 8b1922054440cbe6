/* The body of a convolution or a matrix product, and the constants that it reads.
 *
 * Both are the same problem: every output is a dot product of a patch of the input with a row of
 * weights. A matmul is a 1 x 1 convolution whose rows are pixels and whose batches are groups. */
#ifndef COMPILER_KERNELS_PRODUCT_PRODUCT_H
#define COMPILER_KERNELS_PRODUCT_PRODUCT_H

#include "compiler/arithmetic/requantisers.h"
#include "compiler/kernels/elementwise.h"
#include "compiler/tile/buffer.h"

/* The axes of the outputs, after ROWS and COLUMNS. */
enum { GROUPS = IMAGE_AXES, CHANNELS, OUTPUT_AXES };

/* The input channels outside of which some rows of weights are all zero. */
typedef struct {
    int64_t first, end;
} Band;

enum { LAYER_MAX_SIDES = TREE_MAX_LEAVES - 1 };

/* One conv or matmul with its epilogue, as far as a call has it. */
typedef struct {
    const Node *node;
    int64_t taps[IMAGE_AXES], stride[IMAGE_AXES], dilation[IMAGE_AXES], pool[IMAGE_AXES];
    int64_t depth;                      /* input channels of a group */
    int64_t groups, channels;           /* output channels of a group, with any maxout done */
    int64_t first_group, first_channel; /* of the call, within the node's */
    int64_t all_channels;               /* of one of the node's groups */
    int input_bytes;
    bool constant; /* whether the weights are */
    /* Each pixel of an i32 input has the lowest digit of all its channels, then the next, and so
     * on. The weights then need no zeros between them, and the depth is never cut. */
    bool has_planes;
    bool may_pack;
    int64_t nibble_block; /* see weights_nibble_block */

    Epilogue requantising;
    /* Of a lone requantiser, how many of the first words differ from row to row; else all words. */
    int varying_words;
    /* What follows the requantising. Its leaves are the layer's own result and the *sides*. */
    Recipe epilogue;
    int own_leaf, side_count;

    Band *row_bands; /* by row of the weights; NULL where zeros are multiplied like the rest */
    Band bands[PRODUCT_MAX_MEMBERS];
    int64_t banded_depth; /* the sum, over all rows, of each one's own band */
} Layer;

/* All of a node, with no epilogue. */
Layer layer_new(const Arithmetic *arithmetic, const Node *node);
void layer_release(Layer *layer);
/* Works out the bands of the groups and channels that it now has. */
void layer_find_bands(Layer *layer, bool skips_zeros);
/* Whether the bands leave out most of its weights. */
bool layer_is_sparse(const Layer *layer);
/* What some of its channels need of the input together. */
Band layer_band_of(const Layer *layer, int64_t first_channel, int64_t channels);

/* The row of the node's weights for a result, and for one of its members. */
int64_t layer_result_row(const Layer *layer, int64_t group, int64_t channel);
int64_t layer_row(const Layer *layer, int64_t group, int64_t channel, int member);
/* How many digits lie from one of the input's channels to the next. */
static inline int layer_digit_pitch(const Layer *layer) {
    return layer->has_planes ? 1 : layer->requantising.digits;
}
static inline int layer_channel_pitch_bytes(const Layer *layer) {
    return layer->input_bytes / layer->requantising.digits * layer_digit_pitch(layer);
}
/* The pixels that one output is pooled from. */
int64_t layer_positions(const Layer *layer);
/* Accumulators for one output at one position of its pool. */
int layer_sums(const Layer *layer);
GpnpuType layer_output_type(const Layer *layer);
GpnpuType layer_side_type(const Layer *layer, int side);

typedef enum {
    /* Each PE has its own patch and keeps its sums, and the weights come over the bus. */
    DATAFLOW_OUTPUT_STATIONARY,
    /* Each PE has its own weights, and the patches come over the bus. */
    DATAFLOW_WEIGHT_STATIONARY,
    /* Each PE has both, a channel's weights in registers: for short rows. */
    DATAFLOW_LOCAL,
    DATAFLOW_COUNT
} Dataflow;

/* What a PE computes in one call. Where taps or depth are less than the layer's, a dot product
 * takes several calls, and its sum waits in LRM between them. */
typedef struct {
    int64_t extents[OUTPUT_AXES];
    int64_t taps[IMAGE_AXES], depth;
    int64_t resumes, suspends; /* whether they begin in an earlier call, and end in a later one */
} Block;

/* How a tensor or a part of it lies, in bytes. An input's CHANNELS are its own, of one group. */
typedef struct {
    int64_t bytes[OUTPUT_AXES];
} Pitches;

int64_t block_outputs(const Block *block);
/* Row-major, for elements of so many bytes. */
Pitches block_pitches(const Block *block, int64_t element_bytes);

/* All that a body depends on. */
typedef struct {
    const GpnpuMachine *machine;
    const Layer *layer;
    Dataflow dataflow;
    Block block;
    Pitches input, output, sides[LAYER_MAX_SIDES];
    int64_t input_steps[IMAGE_AXES]; /* `input` has only every so many-th pixel of the image */
    int64_t row_bytes;               /* from row to row of weights that are not constant */
    bool banded;                     /* every channel multiplies only its own band */
    int64_t batch;                   /* outputs in flight at once, which hides latencies */
} Tile;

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

/* The dots of one output, one for each member. */
typedef struct {
    Dot members[PRODUCT_MAX_MEMBERS];
    int count;
    int64_t bytes, cycles, instructions;
} Dots;

/* The bytes by which the input moves for so many of its pixels along an axis. */
int64_t tile_distance(const Tile *tile, int axis, int64_t pixels);
/* `channel` is the one whose own bands to use, or ANY_CHANNEL for the layer's. */
enum { ANY_CHANNEL = -1 };
Dots dots_new(const Tile *tile, int64_t channel);
void dots_clear(Dots *dots);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Dots, dots_clear)

/* batch.c */

/* The axis along which a batch's outputs lie. */
int tile_batch_axis(const Tile *tile);
int64_t tile_usual_batch(const Tile *tile);

/* Batches that follow one another, and whose bands are the same but for a steady shift. */
typedef struct {
    int64_t batches, shift;
} Slide;

Slide tile_slide(const Tile *tile, int64_t first_channel);
/* Gives a banded tile the batch that takes the least code. Returns how many outputs have code. */
int64_t tile_choose_banded_batch(Tile *tile);

/* pack.c */

/* Where a block starts in its layer. */
typedef struct {
    int64_t group, channel, tap[IMAGE_AXES], depth;
} Corner;

/* How often each row of weights lies in the stream, and whether the bus must go back for a pool's
 * positions. */
int64_t tile_weight_copies(const Tile *tile);
bool tile_rewinds_bus(const Tile *tile);
/* What the bus brings an output-stationary body, in the order that it reads it: for each batch the
 * weights, if they are constant, and then the requantisers. */
int64_t tile_stream_bytes(const Tile *tile);
void tile_pack_stream(const Tile *tile, const Corner *corner, uint8_t *bytes);
/* What a PE holds for one channel in the other dataflows: its requantisers, and then its weights.
 */
int64_t tile_channel_bytes(const Tile *tile);
/* Those of all the layer's channels. */
void tile_pack_channels(const Tile *tile, const Corner *corner, uint8_t *bytes);
/* The words of requantisers that a tile reads for each output. */
int tile_requantiser_words(const Tile *tile);

/* widen.c */

/* The length of the blocks in each of which a layer's weights have 16 evenly spaced values, or 0.
 */
int64_t weights_nibble_block(const Node *node);
/* Whether its weights travel as 4 bits each. */
bool tile_packs(const Tile *tile);
/* What one channel's tile_channel_bytes travel as, and about how long they take to widen. */
int64_t tile_packed_bytes(const Tile *tile);
int64_t tile_widening_cycles(const Tile *tile);
void tile_narrow_channels(const Tile *tile, int64_t count, const uint8_t *wide, uint8_t *packed);
/* A body whose parameters are the block's channels packed, and widened. */
void tile_write_widening(Builder *builder, const Tile *tile);

/* loops.c */

/* A body's parameters are those of these that it has, in this order. */
enum {
    ARGUMENT_INPUT,
    ARGUMENT_WEIGHTS,
    ARGUMENT_REQUANTISERS, /* where the weights are not constant */
    ARGUMENT_SUMS,
    ARGUMENT_OUTPUT,
    ARGUMENT_SIDES,
    ARGUMENT_TABLES = ARGUMENT_SIDES + LAYER_MAX_SIDES,
    ARGUMENT_COUNT
};

bool tile_has_argument(const Tile *tile, int argument);
void tile_write(Builder *builder, const Tile *tile);

#endif
