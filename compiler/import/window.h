/* Convolutions and pools. Images are [N, spatial..., C], and weights [O, kernel..., C / groups]. */
#ifndef COMPILER_IMPORT_WINDOW_H
#define COMPILER_IMPORT_WINDOW_H

#include "compiler/import/call.h"

/* Where a kernel stands on an image, as convolutions and pools describe it. Each list has an entry
 * for each spatial axis. */
typedef struct {
    int rank;
    int64_t kernel[GPNPU_MAX_RANK], stride[GPNPU_MAX_RANK], dilation[GPNPU_MAX_RANK];
    int64_t before[GPNPU_MAX_RANK], after[GPNPU_MAX_RANK];
    int64_t overhang[GPNPU_MAX_RANK]; /* how far past the padding rounding up reaches */
    int64_t output[GPNPU_MAX_RANK];
} Window;

typedef enum { PADS_GIVEN, PADS_VALID, PADS_SAME_UPPER, PADS_SAME_LOWER } PaddingMode;

/* How many elements lie from the kernel's first tap to its last. */
int64_t window_reach(const Call *call, const Window *window, int axis);
void window_share_padding(Window *window, int axis, int64_t total, PaddingMode mode);
/* Works out the output, and any padding that `mode` asks for, from the image's spatial `extents`.
 */
void window_slide(const Call *call, Window *window, const int64_t *extents, PaddingMode mode,
                  bool rounds_up);

/* The shapes must suit the window and the groups. `bias` may be NULL. */
Value *window_convolve(const Window *window, const Value *image, const Value *weights,
                       const Value *bias, int64_t groups);
/* Here the window's `output` is the result's size, and `before` is cropped from its start. */
Value *window_convolve_transposed(const Window *window, const Value *image, const Value *weights,
                                  const Value *bias, int64_t groups);
Value *window_pool(const Window *window, Reduction reduction, const Value *image);
Value *window_average(const Window *window, const Value *image, bool counts_padding);

#endif
