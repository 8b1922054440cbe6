/* The two switches of the back end that move a rounding. */
#ifndef COMPILER_ARITHMETIC_OPTIONS_H
#define COMPILER_ARITHMETIC_OPTIONS_H

#include <stdbool.h>

typedef struct {
    bool fuses_maps, uses_curves;
} ArithmeticOptions;

/* What a compiler has unless a switch is off. */
#define ARITHMETIC_DEFAULTS ((ArithmeticOptions){.fuses_maps = true, .uses_curves = true})

#endif
