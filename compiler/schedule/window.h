/* A window is the part of a tensor that one strip needs, in a buffer of its own. */
#ifndef COMPILER_SCHEDULE_WINDOW_H
#define COMPILER_SCHEDULE_WINDOW_H

#include "compiler/tile/program.h"

/* How a buffer is cut. Its bytes are lines of `period_bytes`, each line is slices of `slice_bytes`,
 * and a window has the same Span of slices from every line. One index along `axis` of the writer's
 * box makes one slice. */
typedef struct {
    int axis;
    int64_t slice_bytes, period_bytes;
} Seam;

/* The seam of a writer's output, for a reader that moves by `stride_bytes`. False where it has
 * none. */
bool seam_find(const KernelCall *writer, int64_t stride_bytes, Seam *seam);
/* The slices that an operand touches. It is empty where it runs on from line to line. */
Span seam_slices(const Seam *seam, const Operand *operand);

int64_t window_bytes(const Seam *seam, Span window, const Buffer *whole);
/* Changes a view of the whole into that of the window. */
void window_adapt(const Seam *seam, Span window, Operand *operand);
/* It has its own part of the whole's borders. */
Buffer *window_buffer(TileProgram *program, const Seam *seam, Span window, const Buffer *whole);

#endif
