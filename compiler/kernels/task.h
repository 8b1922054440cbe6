/* What the scheduler and the kernels agree on.
 *
 * A task is one kernel's work on some tensors. It has an index space of independent work, and each
 * operand says which of its elements an index touches. That is all that the scheduler needs to cut
 * a task into pieces that fit OCM or spread over cores. A piece is again a Task, with smaller
 * shapes and every operand in OCM, and is all that a kernel ever sees. */
#ifndef COMPILER_KERNELS_TASK_H
#define COMPILER_KERNELS_TASK_H

#include "compiler/arithmetic/arithmetic.h"

typedef struct Builder Builder;
typedef struct Buffer Buffer;
typedef struct Task Task;

enum { TASK_MAX_OPERANDS = 16, OPERAND_WHOLE = -1 };

typedef struct {
    const Node *node; /* the tensor, with its format; NULL for none */
    GpnpuShape shape;

    /* Indices [i, i + n) of the task's axis follows[a] touch this operand's axis a from i * step[a]
     * on, and its extent there shrinks by step[a] for each index that a piece leaves out. Every
     * piece gets all of an OPERAND_WHOLE axis. */
    int follows[GPNPU_MAX_RANK];
    int64_t step[GPNPU_MAX_RANK];

    /* Where it lies. Any stride may be negative or, in an input, zero. */
    int64_t address;
    int64_t stride_bytes[GPNPU_MAX_RANK];
    Buffer *buffer; /* the scheduler's */

    bool dense;           /* the kernel needs it row-major with no gaps, as far as a piece has it */
    bool contiguous_rows; /* the kernel needs only the last axis so */
    /* A constant of which the kernel needs little, and reads that from external memory itself. It
     * ends with the read engine finished. */
    bool stays_external;
} Operand;

/* The least that a task must do, summed over all PEs, for the profile's lower bounds. */
typedef struct {
    int64_t useful_macs;
    int64_t products; /* in int8 x int8 products, so a wider one counts 2 or 4 times */
    int64_t alu_operations;
} Work;

typedef struct {
    const char *name;
    /* Writes a piece's code. It may assume nothing of registers and LRM, and ends with its array
     * DMA finished. A failure is left in the builder. It runs more than once for a piece, first to
     * be measured, so its constants and the size of its scratch must not depend on addresses. */
    void (*emit)(Builder *builder, const Task *piece);
    Work (*work)(const Task *task);      /* NULL where it only moves data */
    void (*free_details)(void *details); /* NULL where it has none */
} Kernel;

struct Task {
    const Kernel *kernel;
    const Arithmetic *arithmetic;   /* NULL in a copy */
    void *details;                  /* the kernel's own; the pieces of a task share them */
    GPtrArray *nodes;               /* Node: all that it computes, the result last */
    GpnpuShape space;               /* rank 0 where the task cannot be cut */
    int64_t origin[GPNPU_MAX_RANK]; /* of a piece within its task's space */
    unsigned constant_axes; /* a bit for each axis along which pieces need other constants */
    int input_count;
    Operand inputs[TASK_MAX_OPERANDS];
    Operand output;
};

/* A task that computes `nodes`, over the space of the last one's shape, which is its output. */
Task *task_new(const Arithmetic *arithmetic, const Kernel *kernel, const Node *const *nodes,
               int count);
/* Adds `node` as an input whose first `following` axes follow those of the space one for one, and
 * whose others are whole. */
Operand *task_add_input(Task *task, const Node *node, int following);
void task_free(Task *task);

/* A view of the elements of `node`, counted in bytes instead. */
View view_in_bytes(View view, const Node *node);

#endif
