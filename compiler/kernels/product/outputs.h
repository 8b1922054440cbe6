/* The heart of a product's body: the code of one batch. loops.c puts the loops around it. */
#ifndef COMPILER_KERNELS_PRODUCT_OUTPUTS_H
#define COMPILER_KERNELS_PRODUCT_OUTPUTS_H

#include "compiler/kernels/product/product.h"

/* A body, as it is being written. */
typedef struct {
    Builder *builder;
    const Tile *tile;
    const Layer *layer;
    Dots dots;
    /* By argument: where the present batch starts, and how far each moves for an output. */
    Cursor cursors[ARGUMENT_COUNT];
    Pitches pitches[ARGUMENT_COUNT];
    /* What is in registers: requantisers, unless they come over the bus, and local weights. */
    Value requantisers[PRODUCT_MAX_REQUANTISERS], weights;
    /* The cursor that the bus is known to be in, or NULL, and how far from its register. */
    const Cursor *bus_cursor;
    int64_t bus_offset;
    /* Each dot product starts on the bus where the last one ended, perhaps but for a new line. */
    bool bus_runs_on, bus_restarts_lines;
} Writer;

/* Sends the bus there, unless it is there already, and notes that `bytes` will be read. */
void writer_seek(Writer *writer, const Cursor *cursor, int64_t offset, int64_t bytes);
/* `first_channel` counts only in a banded tile. */
void writer_batch(Writer *writer, int64_t count, int64_t first_channel);

#endif
