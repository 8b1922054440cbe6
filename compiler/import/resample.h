/* Resizing, one axis at a time. The modes and the ways to find coordinates are those of ONNX, which
 * include those of TFLite. */
#ifndef COMPILER_IMPORT_RESAMPLE_H
#define COMPILER_IMPORT_RESAMPLE_H

#include "compiler/import/call.h"

enum { NEAREST, LINEAR, CUBIC };
/* clang-format off */
enum { HALF_PIXEL, HALF_PIXEL_SYMMETRIC, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC,
       TF_HALF_PIXEL, TF_CROP };
/* clang-format on */
enum { ROUND_PREFER_FLOOR, ROUND_PREFER_CEIL, FLOOR, CEIL };

typedef struct {
    const Call *call; /* has the finer points of the filter, under ONNX's names, or lacks them */
    int mode, coordinates, rounding;
    int axis;
    int64_t input, output;
    float scale, crop_start, crop_end;
    int64_t gain; /* unless 0, multiplies the weights and makes them whole */
} Resampling;

/* The least gain, up to `most`, that makes the weights whole, or 0 where there is none. */
int64_t resampling_least_gain(const Resampling *resampling, int64_t most);
Value *value_resample(Value *x, const Resampling *resampling);

#endif
