/* What formats cost, in cycles of one nominal machine, so that they never depend on the real one.
 */
#ifndef COMPILER_QUANTISE_FORMATS_PRICES_H
#define COMPILER_QUANTISE_FORMATS_PRICES_H

#include "compiler/quantise/formats/groups.h"

/* To store the group as `type`, and for its layers to multiply that by weights of `weight_type`. */
double price_of_group(const Group *group, GpnpuType type, GpnpuType weight_type);
/* All that no choice of types changes. */
double price_of_the_rest(const Graph *graph);

#endif
