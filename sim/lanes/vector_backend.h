/* Ends a vector back end's file, and makes its table under the name BACKEND. */
#ifndef SIM_LANES_VECTOR_BACKEND_H
#define SIM_LANES_VECTOR_BACKEND_H

#include "sim/lanes/vector_alu.h"
#include "sim/lanes/vector_dot.h"

const Backend BACKEND = {
    .splat = splat,
    .load = load,
    .look_up = look_up,
    .extremes = extremes,
    .store = store,
    .operate = operate,
    .select = select_rows,
    .requantise = requantise,
    .requantise_each = requantise_each,
    .outside = outside,
    .dot = dot_product,
    .scatter = lanes_avx2_scatter,
    .gather = lanes_avx2_gather,
};

#endif
