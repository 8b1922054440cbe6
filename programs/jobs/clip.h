/* Makes tensors of an audio file, a window at a time. */
#ifndef GPNPU_JOBS_CLIP_H
#define GPNPU_JOBS_CLIP_H

#include "programs/jobs/reader.h"

/* Set the first two, and leave the rest zeros. */
typedef struct {
    const char *path;
    bool windows; /* otherwise the first is the last */
    GpnpuClip decoded;
    int64_t dropped_samples; /* that came before those in `decoded` */
    int64_t windows_given;
} Clip;

/* Whether an input of this shape takes audio. */
bool clip_fits(const GpnpuShape *shape);

/* The next window, in `shape`. Where that has a free axis, the clip keeps its length. A failure
 * makes this window the last, and its error leaves out the path. */
GpnpuTensor *clip_next(Clip *clip, const Reader *reader, const GpnpuShape *shape, Reading *reading,
                       GpnpuWindow *window, GError **error);
void clip_clear(Clip *clip);

#endif
