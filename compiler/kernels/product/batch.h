/* The heart of a routine: a *batch* of outputs, whose sums are in registers at once. */
#ifndef COMPILER_KERNELS_PRODUCT_BATCH_H
#define COMPILER_KERNELS_PRODUCT_BATCH_H

#include "compiler/kernels/product/product.h"

/* One layer of a routine, as it is being written. */
typedef struct {
    Builder *builder;
    const Problem *problem;
    const Layer *layer;
    Spread spread;
    const Block *block;

    /* x registers that walk through the block. */
    int input, weights, records, output, sums;
    int32_t output_step;

    /* The first v registers: of the greatest sums so far, of those of the pool's present position,
     * and of a channel's records and weights where those come from LRM. */
    int best, fresh, held;

    /* Where the bus has got to from the register that it last sought by, if that is known. */
    bool bus_known;
    int64_t bus_offset;
} Writer;

typedef struct {
    int64_t groups, channels;
    const Dots *dots;
} Batch;

/* The bytes by which the input moves for `pixels` dot products along an axis. */
int64_t input_distance(const Writer *writer, int axis, int64_t pixels);
/* Moves `count` whole registers from or to LRM at x[base]. */
void move_registers(Writer *writer, IsaOpcode opcode, int first, int count, int base);

/* Leaves the greatest sums in the registers from `best` on or, where the block suspends, all of
 * them in LRM. */
void batch_emit_sums(Writer *writer, const Batch *batch);
void batch_emit_outputs(Writer *writer, const Batch *batch);

#endif
