/* The host's products of matrices, for the references and for calibration. */
#ifndef COMPILER_GRAPH_MATRIX_H
#define COMPILER_GRAPH_MATRIX_H

#include <stdbool.h>
#include <stdint.h>

/* Rows that start `stride` elements apart, or their transpose. */
typedef struct {
    void *elements;
    int64_t stride;
    bool is_transposed;
} Matrix;

/* The result has `rows` and `columns`, and each of its elements is a sum of `depth` products. */
typedef struct {
    int64_t rows, columns, depth;
} Sides;

static inline Matrix matrix_of(const void *elements, int64_t stride) {
    return (Matrix){(void *)elements, stride, false};
}

static inline Matrix matrix_transposed(const void *elements, int64_t stride) {
    return (Matrix){(void *)elements, stride, true};
}

/* These two are of floats. The second adds the product to what the result holds. */
void matrix_multiply(Sides sides, Matrix left, Matrix right, Matrix result);
void matrix_accumulate(Sides sides, Matrix left, Matrix right, Matrix result);
void matrix_multiply_doubles(Sides sides, Matrix left, Matrix right, Matrix result);

#endif
