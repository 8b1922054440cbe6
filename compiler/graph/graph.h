/* The graph IR: a list of nodes in the order that they run, each a primitive that makes one tensor.
 *
 * Every ONNX operator is reduced to these few primitives on import. Shapes are static, nothing
 * broadcasts by itself (a view with a stride of 0 does that), and images are channels-last. The
 * graph always means real arithmetic; the quantiser adds a format to each node. */
#ifndef COMPILER_GRAPH_GRAPH_H
#define COMPILER_GRAPH_GRAPH_H

#include <gpnpu/base.h>

typedef enum {
    OP_INPUT,
    OP_CONSTANT,
    /* Element i is element offset + sum(i[axis] * strides[axis]) of the row-major input: reshape,
     * transpose, slice, flip, broadcast and overlapping windows in one. */
    OP_VIEW,
    OP_CONCAT, /* along `axis` */
    OP_PAD,    /* with a constant */
    OP_MAP,    /* `function` of inputs that all have the node's shape */
    OP_REDUCE, /* the input's trailing axes, those that the node's shape lacks */
    /* image [N, H, W, C], weights [O, rows, columns, C / groups] -> [N, H', W', O], unpadded. */
    OP_CONV,
    OP_MATMUL, /* [B, M, K], [B, N, K] -> [B, M, N] */
    /* table [rows, R], indices [...] -> [..., R]. An index out of range is clamped. */
    OP_GATHER,
    /* One direction of a recurrent layer. Inputs: the input's share of every gate with its bias,
     * [T, B, gates * H], in ONNX's gate order; constant weights [gates * H, H]; the first hidden
     * state [B, H]; and the first cell state [B, H] (LSTM) or the constant recurrent bias of the
     * candidate [H] (GRU, linear before reset). Makes the hidden states [T, B, H] or, with
     * `keeps_cell`, [T + 1, B, H] whose last step is the final cell state. */
    OP_RECURRENT,
    /* Rounds and saturates to the node's pinned `format`: how a quantised model keeps its scales.
     */
    OP_QUANTISE,
    OP_CUSTOM, /* a user's kernel */
    OP_COUNT
} Operation;

/* clang-format off */
typedef enum {
    MAP_COPY, /* changes only the format */
    MAP_NEG, MAP_ABS, MAP_SQRT, MAP_EXP, MAP_LOG, MAP_SIN, MAP_COS,
    MAP_TANH, MAP_SIGMOID, MAP_ERF, MAP_SOFTPLUS,
    MAP_FLOOR, MAP_CEIL, MAP_ROUND, MAP_TRUNCATE,
    MAP_EXPONENT, /* the least integer e with |x| < 2^e; for 0, that of the format's one step */
    MAP_ADD, MAP_SUB, MAP_MUL, MAP_DIV, MAP_MIN, MAP_MAX, MAP_POW,
    MAP_LDEXP,           /* x * 2^y, for an integer y */
    MAP_LESS, MAP_EQUAL, /* 1 or 0; logic is min, max and 1 - x */
    MAP_SELECT,          /* x ? y : z */
    MAP_COUNT
} MapFunction;

typedef enum {
    REDUCE_SUM, REDUCE_PRODUCT, REDUCE_MAX, REDUCE_MIN,
    REDUCE_ARGMAX, /* the first greatest, counted row-major over the reduced axes */
    REDUCE_COUNT
} Reduction;
/* clang-format on */

typedef enum { CELL_RNN, CELL_GRU, CELL_LSTM } Cell;

typedef struct {
    int64_t offset, strides[GPNPU_MAX_RANK];
} View;

typedef struct {
    int64_t before[GPNPU_MAX_RANK]; /* what comes after follows from the shapes */
    float value;
} Padding;

typedef enum { COMBINE_MAX, COMBINE_SQUARES } Combination;

/* A conv or matmul, and what is fused behind its dot products, in this order:
 * 1. add `bias`;
 * 2. take the greatest of each pool[0] x pool[1] block of pixels, dropping ragged ends (conv only);
 * 3. combine `members` channels into one, by their maximum or the sum of their squares: channel c
 *    of the result takes the weights' rows c, c + C, c + 2C... (one group and one batch only);
 * 4. multiply by `gain` and add `offset`, by channel of the result;
 * 5. clamp to [low, high].
 * Steps 2 and 3 need constant weights. */
typedef struct {
    int64_t stride[2], dilation[2], groups; /* all 1 in a matmul */
    int64_t pool[2], members;               /* 1 where there is none */
    Combination combination;
    float *bias, *gain, *offset; /* owned, or NULL */
    float low, high;             /* infinite where there is none */
} Product;

typedef struct {
    Cell cell;
    bool reverse, keeps_cell;
} Recurrence;

/* The constant weights of a conv, matmul or recurrent node, as the device multiplies by them. No
 * input within its format's bounds can overflow a 32-bit sum of products and bias. An i32 input is
 * multiplied as two 16-bit halves, so there the bound is that of a u16. */
typedef struct {
    GpnpuType type;  /* GPNPU_I8 or GPNPU_I16 */
    int16_t *values; /* in the order of the float weights */
    double *scales;  /* one for each row: each output channel, of each batch */
} QuantisedWeights;

typedef struct CustomCall CustomCall;
typedef struct Node Node;

struct Node {
    Operation operation;
    char *name;   /* of its tensor: unique, and the model's own where it has one */
    char *source; /* the model's nodes that it stands for, one a line */
    GpnpuShape shape;
    bool integral; /* every element is a whole number, as integers and booleans are */
    int input_count;
    Node **inputs;
    union {
        float *data; /* OP_CONSTANT, owned */
        View view;
        int axis;
        Padding padding;
        MapFunction function;
        Reduction reduction;
        Product product;
        Recurrence recurrence;
        CustomCall *custom;
    };

    /* From the quantiser. A view has the format of its input; a concat, pad or gather has that of
     * its data inputs, and so all four only move bytes. */
    float range[2];
    GpnpuFormat format;
    bool pinned; /* the model or the user chose the format */
    QuantisedWeights weights;
};

typedef struct {
    char *name;
    Node *node;
} GraphOutput;

typedef struct {
    GPtrArray *nodes;  /* Node, owned; each after its inputs */
    GPtrArray *inputs; /* Node, in the model's order */
    GArray *outputs;   /* GraphOutput */
} Graph;

#endif
