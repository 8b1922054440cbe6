/* Write your own kernel. docs/kernels.md is the tutorial.
 *
 * A kernel is C that runs inside the compiler and writes device code, so one source serves every
 * shape and machine. It says how its arrays are cut into items and what a PE does with one item.
 * The compiler spreads the items over the PEs, tiles and double-buffers them, picks registers, and
 * picks a fixed-point scale for every value so that nothing can wrap.
 *
 * No call needs checking. The first mistake is kept, and compiling then fails with a message that
 * names the kernel and the buffer. */
#ifndef GPNPU_KERNEL_H
#define GPNPU_KERNEL_H

#include <gpnpu/machine.h>

enum {
    GPNPU_KERNEL_INTERFACE = 1, /* a file that was built for another is refused */
    GPNPU_KERNEL_MAX_INPUTS = 8,
    GPNPU_KERNEL_MAX_WINDOWS = 8,
};

/* One use of a kernel: a node of the model. */
typedef struct GpnpuCall GpnpuCall;

const GpnpuShape *gpnpu_call_input_shape(const GpnpuCall *call, int input);
/* Not yet known to the `shape` callback. */
const GpnpuShape *gpnpu_call_output_shape(const GpnpuCall *call);
/* The row-major values of an input that is constant, or else NULL. */
const float *gpnpu_call_constant(const GpnpuCall *call, int input);
/* The node's attributes, whose numbers are all floats. Where one is missing, these give `fallback`
 * or NULL. */
double gpnpu_call_number(const GpnpuCall *call, const char *name, double fallback);
const GpnpuTensor *gpnpu_call_tensor(const GpnpuCall *call, const char *name);
const char *gpnpu_call_text(const GpnpuCall *call, const char *name);

/* The device code that is being written. */
typedef struct GpnpuCode GpnpuCode;

/* A kernel has one output. Its callbacks may be called many times, from several threads at once,
 * and must do the same each time. */
typedef struct GpnpuKernel {
    const char *domain, *name; /* of the ONNX nodes that it stands for */
    int input_count;
    /* The compiler picks each input's scale, with no zero point. */
    GpnpuType input_types[GPNPU_KERNEL_MAX_INPUTS];
    GpnpuType output_type;

    /* Checks the inputs and attributes, and gives the output's shape. */
    bool (*shape)(const GpnpuCall *call, GpnpuShape *output, GError **error);
    /* What it computes, on row-major floats. Calibration and validation run this. */
    void (*reference)(const GpnpuCall *call, const float *const *inputs, float *output);
    /* The output's format, given its calibrated range. NULL takes `output_type`, with room for
     * twice that range. */
    GpnpuFormat (*format)(const GpnpuCall *call, double low, double high);
    void (*device)(GpnpuCode *code, const GpnpuCall *call);
} GpnpuKernel;

typedef struct {
    int interface;
    const GpnpuKernel *const *kernels; /* ends with NULL */
} GpnpuKernelList;

/* Write this once in a shared object, with the address of each of its kernels. */
#define GPNPU_KERNELS(...)                                                                         \
    __attribute__((visibility("default"))) const GpnpuKernelList gpnpu_kernel_list = {             \
        GPNPU_KERNEL_INTERFACE, (const GpnpuKernel *const[]){__VA_ARGS__, NULL}}

const GpnpuMachine *gpnpu_code_machine(const GpnpuCode *code);
/* Cycles from here on go to the profile's region "NODE/name", or back to the node's for NULL. */
void gpnpu_code_region(GpnpuCode *code, const char *name);
/* A format of `type` that holds -magnitude to magnitude in `steps` steps each way, or in as many as
 * the type has for 0. An unsigned type holds 0 to magnitude. */
GpnpuFormat gpnpu_format_holding(GpnpuType type, double magnitude, int32_t steps);

/* Arrays: flat, row-major runs of elements in OCM. */
typedef struct {
    int id;
} GpnpuArray;

/* An input that is constant is rounded to its type, and put in the program. */
GpnpuArray gpnpu_array_input(GpnpuCode *code, int input);
GpnpuArray gpnpu_array_output(GpnpuCode *code);
/* For what one gpnpu_for_each hands to the next. */
GpnpuArray gpnpu_array_scratch(GpnpuCode *code, const char *name, GpnpuFormat format,
                               int64_t count);
/* Rounds `values` to `format`, and puts them in the program. */
GpnpuArray gpnpu_array_constant(GpnpuCode *code, const char *name, GpnpuFormat format,
                                const float *values, int64_t count);
/* The greatest magnitude that its format holds. */
double gpnpu_array_magnitude(GpnpuCode *code, GpnpuArray array);

/* Item (row, column) sees `length` elements of `array`, from first + row * row_step + column *
 * column_step on. A length of 0 is 1. Windows that are read may overlap. One that is `written` may
 * not, and starts undefined: the body must store every element of it. */
typedef struct {
    GpnpuArray array;
    int64_t first, row_step, column_step, length;
    bool written;
} GpnpuWindow;

/* Elements that a PE can reach: a window of its item, memory of its own, or a broadcast array. */
typedef struct {
    int id;
} GpnpuBuffer;

/* Writes the code for one item, with a buffer for each window. It is also called to be measured, so
 * it should have no other effect. Its buffers and values end with it. */
typedef void GpnpuBody(GpnpuCode *code, const GpnpuBuffer *windows, const void *user);

typedef struct {
    int64_t rows, columns;                         /* of items; 0 is 1 */
    GpnpuWindow windows[GPNPU_KERNEL_MAX_WINDOWS]; /* up to the first that has no array */
    GpnpuBody *body;
    const void *user;
    /* Lays each tile of items on the array as it is, one to a PE, for gpnpu_neighbour. */
    bool on_grid;
} GpnpuItems;

/* Items run in any order, and some may run twice, so none may read what one of them writes. */
void gpnpu_for_each(GpnpuCode *code, const GpnpuItems *items);

/* All the rest is for a body. A value is a real number in every PE. */
typedef struct {
    int id;
} GpnpuValue;

/* Both kinds are made outside loops. A local buffer starts undefined for each item. */
GpnpuBuffer gpnpu_buffer_local(GpnpuCode *code, const char *name, GpnpuFormat format,
                               int64_t count);
/* All PEs read it at once over the bus, fastest where each read follows on from the last. */
GpnpuBuffer gpnpu_buffer_broadcast(GpnpuCode *code, GpnpuArray array);

GpnpuValue gpnpu_load(GpnpuCode *code, GpnpuBuffer buffer, int64_t index);
/* Each PE has its own index, which is rounded and clamped to the buffer. */
GpnpuValue gpnpu_look_up(GpnpuCode *code, GpnpuBuffer buffer, GpnpuValue index);
/* Rounds and saturates to the buffer's format. */
void gpnpu_store(GpnpuCode *code, GpnpuBuffer buffer, int64_t index, GpnpuValue value);
/* The dot product, on the MACs, of `count` 8- or 16-bit elements in a PE with as many of a
 * broadcast. It is a mistake if their formats and the constants' values would let the sum overflow
 * 32 bits. */
GpnpuValue gpnpu_dot(GpnpuCode *code, GpnpuBuffer buffer, int64_t index, GpnpuBuffer broadcast,
                     int64_t broadcast_index, int count);

/* A loop on the device; a C loop unrolls instead. Inside it, gpnpu_slide moves a buffer's index 0
 * on by `elements`, each turn, and the end of the loop moves it back. */
void gpnpu_loop(GpnpuCode *code, int64_t turns);
void gpnpu_slide(GpnpuCode *code, GpnpuBuffer buffer, int64_t elements);
void gpnpu_loop_end(GpnpuCode *code);

/* A register that carries a number from turn to turn, saturating at `magnitude`. */
typedef struct {
    int id;
} GpnpuVariable;

GpnpuVariable gpnpu_variable(GpnpuCode *code, double magnitude, GpnpuValue initial);
GpnpuValue gpnpu_get(GpnpuCode *code, GpnpuVariable variable);
void gpnpu_set(GpnpuCode *code, GpnpuVariable variable, GpnpuValue value);

GpnpuValue gpnpu_number(GpnpuCode *code, double number);
/* gain * x + offset, which costs no instruction. */
GpnpuValue gpnpu_affine(GpnpuCode *code, GpnpuValue x, double gain, double offset);
GpnpuValue gpnpu_add(GpnpuCode *code, GpnpuValue x, GpnpuValue y);
GpnpuValue gpnpu_subtract(GpnpuCode *code, GpnpuValue x, GpnpuValue y);
GpnpuValue gpnpu_min(GpnpuCode *code, GpnpuValue x, GpnpuValue y);
GpnpuValue gpnpu_max(GpnpuCode *code, GpnpuValue x, GpnpuValue y);
/* 1 or 0. */
GpnpuValue gpnpu_less(GpnpuCode *code, GpnpuValue x, GpnpuValue y);
/* Any condition but 0 is true. */
GpnpuValue gpnpu_select(GpnpuCode *code, GpnpuValue condition, GpnpuValue if_true,
                        GpnpuValue if_false);

/* These may saturate beyond the magnitude `limit`. The lower it is, the finer their result;
 * INFINITY never saturates. */
GpnpuValue gpnpu_multiply(GpnpuCode *code, GpnpuValue x, GpnpuValue y, double limit);
GpnpuValue gpnpu_divide(GpnpuCode *code, GpnpuValue x, GpnpuValue y, double limit);
GpnpuValue gpnpu_exp(GpnpuCode *code, GpnpuValue x, double limit);
/* x * 2^exponent, for a whole exponent. */
GpnpuValue gpnpu_ldexp(GpnpuCode *code, GpnpuValue x, GpnpuValue exponent, double limit);

typedef enum {
    GPNPU_ABS,
    GPNPU_SQRT, /* 0 for what is negative */
    GPNPU_LOG,  /* natural; below the argument's finest step, that of the step */
    GPNPU_SIN,
    GPNPU_COS,
    GPNPU_TANH,
    GPNPU_SIGMOID,
    GPNPU_SOFTPLUS,
    GPNPU_ERF,
    GPNPU_FLOOR,
    GPNPU_ROUND,    /* ties to even */
    GPNPU_EXPONENT, /* the least whole e with |x| < 2^e */
} GpnpuFunction;

GpnpuValue gpnpu_apply(GpnpuCode *code, GpnpuFunction function, GpnpuValue x);

/* North is the row before, and west the column before. */
typedef enum { GPNPU_NORTH, GPNPU_SOUTH, GPNPU_EAST, GPNPU_WEST } GpnpuDirection;

/* The x of the next PE that way, for items `on_grid`. Beyond the array's edge it is 0, and on a PE
 * that has no item it is undefined. */
GpnpuValue gpnpu_neighbour(GpnpuCode *code, GpnpuDirection direction, GpnpuValue x);

#endif
