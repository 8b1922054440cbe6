/* Products of matrices, against sums in a plain loop. */
#include "suites.h"

#include "compiler/graph/matrix.h"

#include <sys/mman.h>
#include <unistd.h>

enum { LONGEST_SIDE = 11 };

/* The end of a page after which nothing may be read. */
static float *fenced_end(void) {
    const size_t bytes = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_int_eq(mprotect(pages + bytes, bytes, PROT_NONE), 0);
    return (float *)(pages + bytes);
}

static Matrix matrix_before(float *end, int64_t rows, int64_t columns, bool is_transposed) {
    float *elements = end - rows * columns;
    for (int index = 0; index < rows * columns; index++)
        elements[index] = (float)(index % 7 - 3);
    return is_transposed ? matrix_transposed(elements, rows) : matrix_of(elements, columns);
}

static float element(Matrix matrix, int64_t row, int64_t column) {
    return ((float *)matrix.elements)[matrix.is_transposed ? column * matrix.stride + row
                                                           : row * matrix.stride + column];
}

static void check_product(float *const ends[3], Sides sides, int transposes) {
    Matrix left = matrix_before(ends[0], sides.rows, sides.depth, transposes & 1);
    Matrix right = matrix_before(ends[1], sides.depth, sides.columns, transposes & 2);
    Matrix result = matrix_before(ends[2], sides.rows, sides.columns, false);
    matrix_accumulate(sides, left, right, result);
    int wrong = 0;
    for (int index = 0; index < sides.rows * sides.columns; index++) {
        const int64_t row = index / sides.columns, column = index % sides.columns;
        float sum = (float)(index % 7 - 3);
        for (int64_t step = 0; step < sides.depth; step++)
            sum += element(left, row, step) * element(right, step, column);
        wrong += element(result, row, column) != sum;
    }
    ck_assert_int_eq(wrong, 0);
}

START_TEST(nothing_is_read_past_a_small_operand) {
    float *const ends[] = {fenced_end(), fenced_end(), fenced_end()};
    for (int rows = 1; rows <= LONGEST_SIDE; rows++)
        for (int columns = 1; columns <= LONGEST_SIDE; columns++)
            for (int depth = 1; depth <= LONGEST_SIDE; depth++)
                check_product(ends, (Sides){rows, columns, depth}, _i);
}
END_TEST

Suite *matrix_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("matrix", &tests);
    tcase_add_loop_test(tests, nothing_is_read_past_a_small_operand, 0, 4);
    return suite;
}
