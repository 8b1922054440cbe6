/* A whole device program in C: a matrix times a vector, with one row on each PE, checked against
 * the control core's own answer. docs/device-programs.md says how to build it. */
#include <gpnpu_device.h>

enum { ROWS = GPNPU_PES, COLUMNS = 256 };

static int8_t matrix[ROWS][COLUMNS];
static int8_t vector[COLUMNS];
static int32_t product[ROWS];

static void make_data(void) {
    for (int column = 0; column < COLUMNS; column++) {
        vector[column] = (int8_t)(column % 17 - 8);
        for (int row = 0; row < ROWS; row++)
            matrix[row][column] = (int8_t)((row * 7 + column * 3) % 101 - 50);
    }
}

static void multiply_on_the_array(void) {
    gpnpu_dma_set(GPNPU_LOAD, GPNPU_BYTES, COLUMNS);
    gpnpu_dma_set(GPNPU_LOAD, GPNPU_COUNT1, ROWS);
    gpnpu_dma_set(GPNPU_LOAD, GPNPU_SOURCE_STRIDE1, COLUMNS);
    gpnpu_dma_set(GPNPU_LOAD, GPNPU_TARGET_STRIDE1, GPNPU_PE_STRIDE);
    gpnpu_dma_start(GPNPU_LOAD, matrix, 0);
    gpnpu_dma_wait(GPNPU_LOAD, 0);

    /* The bus brings the vector to all PEs at once: v0 = the row at LRM address 0, dot that. */
    gpnpu_bus_seek(vector);
    gpnpu_mac_bus(GPNPU_VDOT, 0, GPNPU_I8, 0, GPNPU_I8, COLUMNS);
    gpnpu_vstore(GPNPU_I32, COLUMNS, 0, 1);

    gpnpu_dma_set(GPNPU_STORE, GPNPU_BYTES, sizeof product[0]);
    gpnpu_dma_set(GPNPU_STORE, GPNPU_COUNT1, ROWS);
    gpnpu_dma_set(GPNPU_STORE, GPNPU_SOURCE_STRIDE1, GPNPU_PE_STRIDE);
    gpnpu_dma_set(GPNPU_STORE, GPNPU_TARGET_STRIDE1, sizeof product[0]);
    gpnpu_dma_start(GPNPU_STORE, COLUMNS, product);
    gpnpu_dma_wait(GPNPU_STORE, 0);
}

static int count_right_rows(void) {
    int right = 0;
    for (int row = 0; row < ROWS; row++) {
        int32_t sum = 0;
        for (int column = 0; column < COLUMNS; column++)
            sum += matrix[row][column] * vector[column];
        right += sum == product[row];
    }
    return right;
}

int main(void) {
    gpnpu_region(1, "make data");
    make_data();
    gpnpu_region(2, "array");
    multiply_on_the_array();
    gpnpu_region(3, "control core");
    int right = count_right_rows();

    gpnpu_region(4, "report");
    gpnpu_print_int(right);
    gpnpu_print(" of 64 rows agree; the first is ");
    gpnpu_print_int(product[0]);
    gpnpu_print("\n");
    return right == ROWS ? 0 : 1;
}
