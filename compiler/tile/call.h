/* A kernel call: one kernel's work on some tensors, before it is tiled.
 *
 * It has an index space of independent work, and each operand says which of its elements an index
 * touches. That is all that the passes need to narrow any call to a box of its space, for one core
 * or for what fits OCM. */
#ifndef COMPILER_TILE_CALL_H
#define COMPILER_TILE_CALL_H

#include "compiler/arithmetic/arithmetic.h"
#include "compiler/tile/buffer.h"

typedef struct KernelCall KernelCall;
typedef struct Tiler Tiler;

enum { CALL_MAX_INPUTS = 16, OPERAND_WHOLE = -1 };

typedef struct {
    const Node *node; /* the tensor, with its format */
    GpnpuShape shape;
    /* Indices [i, i + n) of the call's axis follows[a] touch this operand's axis a from i * step[a]
     * on, and its extent there shrinks by step[a] for each index that a box leaves out. Every box
     * gets all of an OPERAND_WHOLE axis. */
    int follows[GPNPU_MAX_RANK];
    int64_t step[GPNPU_MAX_RANK];

    Buffer *buffer;
    View view; /* in bytes. Any stride may be negative or, in an input, zero. */

    bool dense;           /* the kernel needs it row-major with no gaps, as far as a box has it */
    bool contiguous_rows; /* the kernel needs only the last axis so */
    bool stays_external;  /* a constant of which the kernel needs little, and fetches that itself */
} Operand;

/* The least that a call must do, summed over all PEs, for the profile's lower bounds. */
typedef struct {
    int64_t useful_macs;
    int64_t products; /* in int8 x int8 products, so a wider one counts 2 or 4 times */
    int64_t alu_operations;
} Work;

typedef struct {
    const char *name;
    /* Writes the loops, copies and calls of bodies for a call whose operands are on the chip. */
    void (*tile)(Tiler *tiler, const KernelCall *call);
    Work (*work)(const KernelCall *call); /* NULL where it only moves data */
    GDestroyNotify free_details;          /* NULL where it has none */
} Kernel;

/* A part of a call's space. */
typedef struct {
    int64_t origin[GPNPU_MAX_RANK];
    GpnpuShape shape;
} Box;

struct KernelCall {
    const Kernel *kernel;
    const Arithmetic *arithmetic; /* NULL in a copy */
    void *details;                /* the kernel's own */
    GPtrArray *nodes;             /* Node: all that it computes, the result last */
    const KernelCall *whole;      /* that it is narrowed from, and that owns those two; or itself */
    Box box;                      /* of rank 0 where the call cannot be cut */

    int64_t constant_bytes; /* about what the whole call's kernel packs */
    unsigned constant_axes; /* a bit for each axis along which boxes need other constants */

    int input_count;
    Operand inputs[CALL_MAX_INPUTS];
    Operand output;
    View result_view; /* the output's, along the result's own axes */

    /* The LRM in which it finds its first input, and in which it leaves its output; or NULL. */
    Buffer *takes, *keeps;
    bool stores; /* whether the output goes to its own buffer */
};

/* A call that computes `nodes`, over the space of `result`, which is its output. */
KernelCall *call_new(const Arithmetic *arithmetic, const Kernel *kernel, const Node *const *nodes,
                     int count, const Node *result);
/* Adds `node` as an input whose first `following` axes follow those of the space one for one, and
 * whose others are whole. */
Operand *call_add_input(KernelCall *call, const Node *node, int following);
void call_free(KernelCall *call);

/* The inputs, and then the output. */
static inline Operand *call_operand(const KernelCall *call, int index) {
    return (Operand *)(index < call->input_count ? &call->inputs[index] : &call->output);
}

static inline const Node *call_node(const KernelCall *call, guint index) {
    return g_ptr_array_index(call->nodes, index);
}

static inline bool call_is_copy(const KernelCall *call) {
    return !call->arithmetic;
}

static inline bool call_is_map(const KernelCall *call) {
    return g_str_equal(call->kernel->name, "map");
}

static inline bool call_is_product(const KernelCall *call) {
    return !call_is_copy(call) && node_is_product(call_node(call, 0));
}

/* `box` lies within the call's own. */
KernelCall call_narrow(const KernelCall *call, const Box *box);
/* Narrows the box to one of `parts` even parts along `axis`, of which the first is the largest. */
void box_take_part(Box *box, int axis, int64_t part, int64_t parts);

/* For people: the model's name of what it computes. The caller frees it. */
char *call_name(const KernelCall *call);
/* Puts the call's node and kernel before the error's message, and returns false. */
bool call_blame(const KernelCall *call, GError **error);

static inline int operand_element_bytes(const Operand *operand) {
    return gpnpu_type_bytes(operand->node->format.type);
}

/* The bytes of its buffer that it touches lie within this. */
Span operand_span(const Operand *operand);
/* The same for all of a call's inputs that lie in `buffer`. It is empty where there are none. */
Span call_span_of(const KernelCall *call, const Buffer *buffer);
/* Whether they are the same elements, index for index. */
bool operands_coincide(const Operand *one, const Operand *other);
/* A view of the elements of `node`, counted in bytes instead. */
View view_in_bytes(View view, const Node *node);

#endif
