/* By how much a watched instruction's result misses what it should have been. The simulator and the
 * compiler's integer reference both count saturation with these. */
#ifndef ISA_EXCESS_H
#define ISA_EXCESS_H

#include "isa/arithmetic.h"

#include <gpnpu/program.h>

/* Keeps every sum of squares and every noise finite. */
#define ISA_GREATEST_EXCESS 1e30

/* Whether its result wraps around, and so gives no sign of having left the limits. */
static inline bool isa_wraps(IsaOpcode opcode) {
    return opcode == ISA_VADD || opcode == ISA_VSUB || opcode == ISA_VMUL;
}

/* What isa_operate would give if words had no ends. A vmin or vmax counts as a clamp, and gives the
 * operand that it drops; so do vsqrt and vlog, which drop a negative one. A divisor of 0 counts as
 * half of the least that there is. */
static inline double isa_unclamped(IsaOpcode opcode, int32_t a, int32_t b, int shift) {
    switch (opcode) {
    case ISA_VADD: return (double)a + b;
    case ISA_VSUB: return (double)a - b;
    case ISA_VMUL: return (double)a * b;
    case ISA_VMIN: return MAX(a, b);
    case ISA_VMAX: return MIN(a, b);
    case ISA_VFMUL: return (double)isa_round_shift((int64_t)a * b, shift);
    case ISA_VDIV: return b ? trunc(ldexp(a, shift) / b) : a * (0x1p32 + ldexp(2, shift));
    case ISA_VSQRT:
    case ISA_VLOG: return b;
    case ISA_VEXP: return rint(exp2(ldexp(b, -ISA_LOG_FRACTION_BITS) + shift));
    default: return isa_operate(opcode, a, b, shift, false);
    }
}

/* In steps; 0 within the limits, or beyond an end that does not count. */
static inline double isa_excess(const GpnpuLimits *limits, double unclamped) {
    if (limits->below && unclamped < limits->low)
        return fmin(limits->low - unclamped, ISA_GREATEST_EXCESS);
    if (limits->above && unclamped > limits->high)
        return fmin(unclamped - limits->high, ISA_GREATEST_EXCESS);
    return 0;
}

/* The noise of excesses whose squares add up to `squares`, each in steps of real size `step`. */
static inline double isa_noise(double sensitivity, double step, double squares) {
    return sensitivity > 0 ? fmin(squares * step * step * sensitivity, ISA_GREATEST_EXCESS) : 0;
}

#endif
