/* The rows kernel, as its files see one another. It runs the maps and reductions of a softmax or a
 * normalisation on each row while that is in LRM. Each of them is a *step*, and rounds just as it
 * would in a call of its own. */
#ifndef COMPILER_SCHEDULE_TILING_ROWS_H
#define COMPILER_SCHEDULE_TILING_ROWS_H

#include "compiler/kernels/items.h"
#include "compiler/schedule/tiling/kernels.h"

enum {
    ROWS_MAX_STEPS = 10,
    ROWS_MAX_RESULTS = 2,
    ROWS_MAX_INPUTS = ITEMS_MAX_STREAMS - ROWS_MAX_RESULTS
};

typedef struct {
    KernelCall *call; /* a map or a reduction */
    /* Whether it reads, and makes, a value for each element and not just one for each row. */
    bool reads_elements, makes_elements;
    /* Of each leaf: the number of an input or, from ROWS_MAX_INPUTS on, that of a step. */
    int sources[TREE_MAX_LEAVES];
} RowStep;

/* The details of a call. Its operands have the axes of `shape`, of which the first `outer_rank`
 * count the rows. */
typedef struct {
    GpnpuShape shape;
    int outer_rank;
    int count;
    RowStep steps[ROWS_MAX_STEPS];
    /* The step whose result starts each row of the output, and any whose one value ends it. */
    int result_count, results[ROWS_MAX_RESULTS];
} Rows;

/* The view of a step's operand along the axes of `rows->shape`. */
View rows_view(const Rows *rows, const Operand *operand);

/* row_loops.c */
void rows_tile(Tiler *tiler, const KernelCall *call);

#endif
