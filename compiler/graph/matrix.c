/* See matrix.h. BLIS does the work. */
#include "compiler/graph/matrix.h"

#include <blis.h>
#include <glib.h>

#ifdef BLIS_CONFIG_HASWELL
/* BLIS takes a processor that is newer than itself for one without AVX, and is then five times
 * slower. Its only setting is in the environment, which it reads once. */
__attribute__((constructor)) static void choose_blis_kernels(void) {
    static const char SETTING[] = "BLIS_ARCH_TYPE";
    __builtin_cpu_init();
    if (g_getenv(SETTING) || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return;
    g_autofree char *kernels = g_strdup_printf("%d", BLIS_ARCH_HASWELL);
    g_setenv(SETTING, kernels, true);
    bli_init();
    g_unsetenv(SETTING);
}
#endif

static obj_t object_of(num_t type, int64_t rows, int64_t columns, Matrix matrix) {
    obj_t object;
    bli_obj_create_with_attached_buffer(type, matrix.is_transposed ? columns : rows,
                                        matrix.is_transposed ? rows : columns, matrix.elements,
                                        MAX(matrix.stride, 1), 1, &object);
    bli_obj_set_onlytrans(matrix.is_transposed ? BLIS_TRANSPOSE : BLIS_NO_TRANSPOSE, &object);
    return object;
}

/* BLIS 0.9's kernels for small matrices read past the ends of their operands, which is a crash
 * wherever a page ends there. Its general path works on copies. */
static void multiply(num_t type, Sides sides, Matrix left, Matrix right, obj_t *kept,
                     Matrix result) {
    rntm_t runtime = BLIS_RNTM_INITIALIZER;
    bli_rntm_disable_l3_sup(&runtime);
    obj_t objects[] = {object_of(type, sides.rows, sides.depth, left),
                       object_of(type, sides.depth, sides.columns, right),
                       object_of(type, sides.rows, sides.columns, result)};
    bli_gemm_ex(&BLIS_ONE, &objects[0], &objects[1], kept, &objects[2], NULL, &runtime);
}

void matrix_multiply(Sides sides, Matrix left, Matrix right, Matrix result) {
    multiply(BLIS_FLOAT, sides, left, right, &BLIS_ZERO, result);
}

void matrix_accumulate(Sides sides, Matrix left, Matrix right, Matrix result) {
    multiply(BLIS_FLOAT, sides, left, right, &BLIS_ONE, result);
}

void matrix_multiply_doubles(Sides sides, Matrix left, Matrix right, Matrix result) {
    multiply(BLIS_DOUBLE, sides, left, right, &BLIS_ZERO, result);
}
