/* The inputs that calibration runs on: for each run, a GPtrArray with a GpnpuTensor for each of the
 * graph's inputs. */
#ifndef COMPILER_QUANTISE_CALIBRATE_RUNS_H
#define COMPILER_QUANTISE_CALIBRATE_RUNS_H

#include "compiler/quantise/statistics.h"

#include <gpnpu/compile.h>

/* The user's, or NULL where there are none. */
static inline const GPtrArray *runs_given(const GpnpuCompileOptions *options) {
    return options->calibration && options->calibration->len > 0 ? options->calibration : NULL;
}

/* Refuses wrong sizes, NaNs and silence. `runs` may be NULL. */
bool runs_check(const Graph *graph, const GPtrArray *runs, const GpnpuObserver *observer,
                GError **error);
/* Seeded noise for a model with no data, within the inputs' ranges where `known` has them. */
GPtrArray *runs_invent(const Graph *graph, Calibration *known, GError **error);

/* Run `index` of `count` that are spread evenly over `runs`, which repeat if they are too few. */
const GpnpuTensor *const *runs_sample(const GPtrArray *runs, int index, int count);
GpnpuTensor *runs_copy_tensor(const GpnpuTensor *tensor);
/* The greatest magnitude; infinite where there is a NaN. */
double runs_tensor_peak(const GpnpuTensor *tensor);

#endif
