/* What formats cost, in cycles of the default machine, so that they never depend on the real one.
 */
#ifndef COMPILER_QUANTISE_FORMATS_PRICES_H
#define COMPILER_QUANTISE_FORMATS_PRICES_H

#include "compiler/quantise/formats/groups.h"

/* The prices of the layers that have been asked for so far. */
typedef GHashTable Prices;

Prices *prices_new(void);
/* To store the group as `type`, and for its layers to multiply that by weights of `weight_type`.
 * Where `prices` is NULL, the layers count for nothing. */
double price_of_group(Prices *prices, const Group *group, GpnpuType type, GpnpuType weight_type);
/* Roughly, the maps and reductions, which no choice of types changes. */
double price_of_the_rest(const Graph *graph);

#endif
