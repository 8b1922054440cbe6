/* Goes through the runs that one GpnpuInput stands for. */
#ifndef GPNPU_JOBS_CURSOR_H
#define GPNPU_JOBS_CURSOR_H

#include "programs/jobs/clip.h"
#include "programs/jobs/listing.h"

/* Set the first four, and leave the rest zeros. */
typedef struct {
    const Reader *reader;
    const GpnpuInput *input;
    bool rows;    /* a stack of tensors gives a run for each; otherwise its shape is refused */
    bool windows; /* a long clip gives a run for each window; otherwise it is cut */

    /* Of the run that was read last. */
    char *name;  /* the input's, with any row */
    int64_t row; /* or -1 */
    GpnpuWindow window;
    bool finished; /* it was the input's last */

    GpnpuTensor *stack;
    GpnpuShape row_shape;
    Clip clip;
} Cursor;

/* A file without a telling suffix is what the input's shape asks for. */
ListingKind cursor_kind_of_file(const char *path, const GpnpuShape *shape);

/* Whether the input is incidental, and not of the kind that the reader takes. */
bool cursor_passes_over(const Reader *reader, const GpnpuInput *input);

/* Whether the input is an audio file, going by its name. */
bool cursor_is_clip(const Cursor *cursor);

/* Whether, going by its name, the input could give more than one run. */
bool cursor_may_divide(const Cursor *cursor);

/* Reads the next run, until `finished`. A bad row or window need not be the last. `reading` starts
 * as zeros, and must be cleared even after a failure. */
bool cursor_next(Cursor *cursor, Reading *reading, GError **error);

void cursor_clear(Cursor *cursor);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Cursor, cursor_clear)

#endif
