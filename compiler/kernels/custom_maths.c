/* The arithmetic of <gpnpu/kernel.h>: Fixed numbers behind handles. */
#include "compiler/kernels/custom_code.h"

#include <math.h>

static double checked_limit(GpnpuCode *code, double limit) {
    if (!(limit > 0))
        code_fail(code, "a limit must be above 0, and is %g", limit);
    return code->error ? 1 : limit;
}

GpnpuValue gpnpu_number(GpnpuCode *code, double number) {
    if (!isfinite(number))
        code_fail(code, "the number %g is not finite", number);
    return code_value(code, fixed_constant(number));
}

GpnpuValue gpnpu_affine(GpnpuCode *code, GpnpuValue x, double gain, double offset) {
    if (!isfinite(gain) || !isfinite(offset))
        code_fail(code, "the gain %g or the offset %g is not finite", gain, offset);
    return code_value(code, fixed_affine(code_fixed(code, x), gain, offset));
}

static GpnpuValue binary(GpnpuCode *code, Fixed (*function)(Alu *, Fixed, Fixed), GpnpuValue x,
                         GpnpuValue y) {
    Fixed first = code_fixed(code, x);
    Fixed second = code_fixed(code, y);
    return code->error ? (GpnpuValue){0} : code_value(code, function(code->alu, first, second));
}

static GpnpuValue limited(GpnpuCode *code, Fixed (*function)(Alu *, Fixed, Fixed, double),
                          GpnpuValue x, GpnpuValue y, double limit) {
    Fixed first = code_fixed(code, x);
    Fixed second = code_fixed(code, y);
    limit = checked_limit(code, limit);
    return code->error ? (GpnpuValue){0}
                       : code_value(code, function(code->alu, first, second, limit));
}

GpnpuValue gpnpu_add(GpnpuCode *code, GpnpuValue x, GpnpuValue y) {
    return binary(code, fixed_add, x, y);
}

GpnpuValue gpnpu_subtract(GpnpuCode *code, GpnpuValue x, GpnpuValue y) {
    return binary(code, fixed_subtract, x, y);
}

GpnpuValue gpnpu_min(GpnpuCode *code, GpnpuValue x, GpnpuValue y) {
    return binary(code, fixed_min, x, y);
}

GpnpuValue gpnpu_max(GpnpuCode *code, GpnpuValue x, GpnpuValue y) {
    return binary(code, fixed_max, x, y);
}

GpnpuValue gpnpu_less(GpnpuCode *code, GpnpuValue x, GpnpuValue y) {
    return binary(code, fixed_less, x, y);
}

GpnpuValue gpnpu_select(GpnpuCode *code, GpnpuValue condition, GpnpuValue if_true,
                        GpnpuValue if_false) {
    Fixed test = code_fixed(code, condition);
    Fixed first = code_fixed(code, if_true);
    Fixed second = code_fixed(code, if_false);
    return code->error ? (GpnpuValue){0}
                       : code_value(code, fixed_select(code->alu, test, first, second));
}

GpnpuValue gpnpu_multiply(GpnpuCode *code, GpnpuValue x, GpnpuValue y, double limit) {
    return limited(code, fixed_multiply, x, y, limit);
}

GpnpuValue gpnpu_divide(GpnpuCode *code, GpnpuValue x, GpnpuValue y, double limit) {
    return limited(code, fixed_divide, x, y, limit);
}

GpnpuValue gpnpu_ldexp(GpnpuCode *code, GpnpuValue x, GpnpuValue exponent, double limit) {
    return limited(code, fixed_ldexp, x, exponent, limit);
}

GpnpuValue gpnpu_exp(GpnpuCode *code, GpnpuValue x, double limit) {
    Fixed power = code_fixed(code, x);
    limit = checked_limit(code, limit);
    return code->error ? (GpnpuValue){0} : code_value(code, fixed_exp(code->alu, power, limit));
}

static Fixed exponent_of(Alu *alu, Fixed x) {
    return fixed_exponent(alu, x, 0);
}

GpnpuValue gpnpu_apply(GpnpuCode *code, GpnpuFunction function, GpnpuValue x) {
    static Fixed (*const functions[])(Alu *, Fixed) = {
        [GPNPU_ABS] = fixed_abs,         [GPNPU_SQRT] = fixed_sqrt,
        [GPNPU_LOG] = fixed_log,         [GPNPU_SIN] = fixed_sin,
        [GPNPU_COS] = fixed_cos,         [GPNPU_TANH] = fixed_tanh,
        [GPNPU_SIGMOID] = fixed_sigmoid, [GPNPU_SOFTPLUS] = fixed_softplus,
        [GPNPU_ERF] = fixed_erf,         [GPNPU_FLOOR] = fixed_floor,
        [GPNPU_ROUND] = fixed_round,     [GPNPU_EXPONENT] = exponent_of,
    };
    Fixed argument = code_fixed(code, x);
    if ((size_t)function >= G_N_ELEMENTS(functions))
        code_fail(code, "there is no function %d", (int)function);
    return code->error ? (GpnpuValue){0}
                       : code_value(code, functions[function](code->alu, argument));
}

GpnpuValue gpnpu_neighbour(GpnpuCode *code, GpnpuDirection direction, GpnpuValue x) {
    Fixed own = code_fixed(code, x);
    if (!code->on_grid || (unsigned)direction > GPNPU_WEST)
        code_fail(code, "gpnpu_neighbour needs items that are on_grid, and one of four directions");
    if (code->error)
        return (GpnpuValue){0};
    own = fixed_without_offset(code->alu, own);
    return code_value(code,
                      (Fixed){builder_neighbour(code->builder, ISA_VNORTH + direction, own.value),
                              own.scale, 0, MIN(own.low, 0), MAX(own.high, 0)});
}
