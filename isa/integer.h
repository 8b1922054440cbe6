/* Arithmetic on counts and sizes, which are never negative. */
#ifndef ISA_INTEGER_H
#define ISA_INTEGER_H

#include <glib.h>
#include <stdint.h>

static inline int64_t divide_up(int64_t dividend, int64_t divisor) {
    g_assert(divisor > 0);
    return (dividend + divisor - 1) / divisor;
}

static inline int64_t round_up(int64_t value, int64_t multiple) {
    return divide_up(value, multiple) * multiple;
}

static inline int64_t greatest_common_divisor(int64_t first, int64_t second) {
    while (second) {
        int64_t rest = first % second;
        first = second;
        second = rest;
    }
    return first;
}

#endif
