/* Non-maximum suppression, as both formats build on it. */
#ifndef COMPILER_IMPORT_DETECTION_H
#define COMPILER_IMPORT_DETECTION_H

#include "compiler/import/call.h"

typedef struct {
    /* Of each selected score, row-major in [batches, boxes, classes]. They go by batch, by class
     * and by falling score, and the first is repeated up to the bound. */
    Value *positions;
    Value *count;
} Selection;

/* `boxes` are [batches, boxes, 4], two opposite corners each, and `scores` [batches, boxes,
 * classes]. Unless `live` is NULL, only the boxes at which it is 1 take part. */
Selection call_suppress(const Call *call, const Value *boxes, const Value *scores,
                        const Value *live, Suppression limits);
/* The corners of boxes, along the last axis, from their centres and half their sizes. */
Value *value_corners(const Value *centres, const Value *halves);

#endif
