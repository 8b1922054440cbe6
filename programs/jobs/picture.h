/* Makes a tensor of a picture. */
#ifndef GPNPU_JOBS_PICTURE_H
#define GPNPU_JOBS_PICTURE_H

#include "programs/jobs/reader.h"

/* Whether an input of this shape takes pictures. */
bool picture_fits(const GpnpuShape *shape);

/* Completes and checks `pixels` for the first of the GpnpuNamedShapes that takes pictures. */
bool picture_settle_pixels(const GArray *inputs, GpnpuPixels *pixels, GError **error);

/* The least and the greatest value of any pixel. */
void picture_span(const GpnpuPixels *pixels, double *low, double *high);

/* Where the port's height or width is free, the picture keeps its own. Errors leave out the path.
 */
GpnpuTensor *picture_read(const Reader *reader, const char *path, const ReaderPort *port,
                          Reading *reading, GError **error);

#endif
