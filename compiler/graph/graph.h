/* The graph IR: a list of nodes in the order that they run, each a primitive that makes one tensor.
 *
 * Every ONNX operator is reduced to these few primitives on import. Shapes are static, nothing
 * broadcasts by itself (a view with a stride of 0 does that), and images are channels-last. The
 * graph always means real arithmetic; the quantiser adds a format to each node. */
#ifndef COMPILER_GRAPH_GRAPH_H
#define COMPILER_GRAPH_GRAPH_H

#include <gpnpu/program.h>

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
    /* Non-maximum suppression. Inputs: boxes [B, N, 4], as two opposite corners; scores [B, N, C];
     * and [B, N], 1 for the boxes that take part and else 0. Makes [B * C * most + 1]: the
     * row-major positions of the selected scores, by batch, by class and by falling score, with
     * the earlier of equals first; then the first again and again, or 0, so that what reads
     * them is calibrated on real selections; and last how many were selected. */
    OP_SUPPRESS,
    /* Rounds and saturates to its pinned `format`: how a quantised model keeps its scales. */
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
    /* Of whole numbers, as in C: the quotient is cut towards 0. Both are 0 where y is. */
    MAP_QUOTIENT, MAP_REMAINDER,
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
enum { PRODUCT_MAX_MEMBERS = 4 }; /* the most that the product kernel combines */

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

/* Up to `most` boxes of a class are kept. Each scores above `floor`, and its intersection with
 * any better one that is kept is at most `overlap` of their union. */
typedef struct {
    int64_t most;
    float overlap, floor;
} Suppression;

/* The constant weights of a conv, matmul or recurrent node, as the device multiplies by them. No
 * input within its format's bounds can overflow a 32-bit sum of products and bias. An i32 input is
 * multiplied in digits of at most 16 bits, so there the bound is that of a u16. */
typedef struct {
    GpnpuType type;  /* GPNPU_I8 or GPNPU_I16 */
    int16_t *values; /* in the order of the float weights */
    double *scales;  /* one for each row: each output channel, of each batch */
} QuantisedWeights;

/* Weights in blocks are rounded to multiples of a step for each, which travels in 12 bits. */
enum { BLOCK_MOST_STEP = 4095 };

typedef struct CustomCall CustomCall;
typedef struct Node Node;

/* What the graph knows of a user's kernel. It is the first member of a g_atomic_rc_box, which the
 * copies of a node share. */
struct CustomCall {
    const char *name;
    /* The float meaning, on row-major tensors. It may be called from several threads at once. */
    bool (*evaluate)(const Node *node, const float *const *inputs, float *output, GError **error);
    GDestroyNotify clear; /* frees what the box holds, or NULL */
};

struct Node {
    Operation operation;
    char *name;   /* of its tensor: unique, and the model's own where it has one */
    char *source; /* the model's nodes that it stands for, one a line */
    GpnpuShape shape;
    bool integral; /* every element is a whole number, as integers and booleans are */
    int input_count;
    Node **inputs;
    int index;      /* in the graph's list */
    int user_count; /* uses as an input or as a graph output, as of the last graph_tidy */
    union {
        /* OP_CONSTANT. Whole numbers beyond 2^24 are the sum of `data` and `rest`, which is owned,
         * and NULL where floats hold them all. */
        struct {
            const float *data; /* lies in `storage`, which copies share: see node_set_data */
            GBytes *storage;
            float *rest;
            /* Unless 0, these are weights of 4 bits or fewer with a scale for each block: in each
             * run of so many along the last axis, they are multiples, up to 15, of one step. */
            int64_t block;
        };
        /* OP_INPUT, going by its data: the negative number by which it may hide what it is added
         * to, or 1 where it holds only zeros and ones; otherwise 0. */
        float mask;
        View view;
        int axis;
        Padding padding;
        MapFunction function;
        Reduction reduction;
        Product product;
        Recurrence recurrence;
        Suppression suppression;
        CustomCall *custom;
    };

    /* From the quantiser. A view has the format of its input; a concat, pad or gather has that of
     * its data inputs, and so all four only move bytes. */
    float range[2];
    GpnpuFormat format;
    GpnpuWidthReason width_reason;
    bool pinned; /* the model or the user chose the format */
    QuantisedWeights weights;
    /* What saturating costs: n elements whose excesses have squares that add up to s cause a noise
     * of s * sensitivity * (1 + n * coherence), as errors of one sign may pile up. */
    double sensitivity, coherence;
    double tolerance; /* of a map: an error in every element that is too small to matter */
    /* As in a GpnpuPort: the node's values are the model's over their parts' gains. Owned. */
    int part_axis, part_count;
    GpnpuPart *parts;
    /* Unless 0, a matmul's first operand lies within [0, 1], and no row of it adds up to more. */
    int row_sum;
    bool mantissas; /* its rows lack the exponents that they share */
};

enum { NO_FEED = -1 };

typedef struct {
    char *name;
    Node *node;
    /* Unless 0, what the model has where the node has the infinity of that sign, and so where the
     * program has that end of the format. */
    float mask;
    /* Where an output's length depends on the data, its shape is a bound, and a further output,
     * behind all the model's own, holds its true extent. That one names the output and its axis. */
    bool is_length;
    int length_of, length_axis;
    int feeds;    /* the input that it becomes in a stream's next step, or NO_FEED: see feeds.h */
    int position; /* of a cache, the input that counts its rows; otherwise NO_FEED */
} GraphOutput;

typedef struct {
    GPtrArray *nodes;    /* Node, owned; each after its inputs */
    GPtrArray *inputs;   /* Node, in the model's order */
    GArray *outputs;     /* GraphOutput */
    GHashTable *names;   /* the node of each name */
    char *stem, *source; /* what new nodes are given: see graph_set_origin */
    int next_suffix;
    GHashTable *operator_kinds; /* of the model's nodes, such as "Conv", by name; it owns both */
} Graph;

/* Limits on what is imported or parsed. That a graph has too many nodes shows only once they are
 * built, so there may be no more than are built well within a second. */
enum { GRAPH_MAX_ELEMENTS = 1 << 28, GRAPH_MAX_NODES = 1 << 17 };

/* Visits the nodes in order, those added meanwhile too. `break` and `continue` work as usual. */
#define GRAPH_EACH_NODE(node, graph)                                                               \
    for (Node *node = graph_node(graph, 0); node; node = graph_node(graph, node->index + 1))

Graph *graph_new(void);
void graph_free(Graph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Graph, graph_free)
/* A copy, whose nodes have the same indices. Only the values of constants are shared. */
Graph *graph_copy(const Graph *graph);

/* Both return NULL where there is none. */
Node *graph_node(const Graph *graph, int index);
Node *graph_find(const Graph *graph, const char *name);

/* Adds the `operator_kinds` of another graph. */
void graph_add_operator_kinds(Graph *graph, const Graph *other);
/* Nodes made from now on are named `stem`~N and stand for the model's nodes in `source`. */
void graph_set_origin(Graph *graph, const char *stem, const char *source);
/* The length of a name without its ~N. */
size_t name_stem_length(const char *name);
/* Gives `node` this name or, where it is taken, this name with a number behind it. */
void graph_rename(Graph *graph, Node *node, const char *name);
/* Adds the lines of `source` that the node's own source lacks, until that is 4 kB long. */
void node_add_source(Node *node, const char *source);

/* Appends a node just as it is asked for, its attributes zero but for a neutral Product. The
 * builders of build.h are the usual way. */
Node *graph_add(Graph *graph, Operation operation, const GpnpuShape *shape, int input_count,
                Node *const *inputs);
/* Appends a copy of `node`, under a new name, that reads `inputs`. */
Node *graph_clone(Graph *graph, const Node *node, Node *const *inputs);
void graph_add_output(Graph *graph, const char *name, Node *node);
void graph_add_length(Graph *graph, int output, int axis, Node *length);
/* How many of the outputs, from the first on, are no lengths. */
int graph_result_count(const Graph *graph);
/* Takes an array that owns a GpnpuTensor for each output, or NULL, and returns it without the
 * lengths, and with the others cut to theirs. */
GPtrArray *graph_apply_lengths(const Graph *graph, GPtrArray *outputs);
bool graph_is_output(const Graph *graph, const Node *node);

/* `heirs` maps nodes to their replacements. The outputs, and the nodes from index `first` to before
 * `end`, come to read those instead. Call graph_tidy when the edits are done. Both take time in
 * proportion to the nodes, so gather many edits for each call. */
void graph_replace_uses(Graph *graph, GHashTable *heirs, int first, int end);
/* Frees the nodes that no output needs, inputs aside, moves each of the rest behind its inputs, and
 * refreshes `index` and `user_count`. */
void graph_tidy(Graph *graph);

int64_t node_elements(const Node *node);
/* The tensor under any views. */
Node *node_base(const Node *node);
/* A conv or a matmul. */
bool node_is_product(const Node *node);

static inline bool node_is_map(const Node *node, MapFunction function) {
    return node->operation == OP_MAP && node->function == function;
}

/* A view, concat, pad or gather: one that has the format of its data. */
bool node_only_moves(const Node *node);
/* What `integral` should be, going by the node's inputs and values. */
bool node_is_integral(const Node *node);
/* A constant, or a view of one. */
bool node_is_constant(const Node *node);
/* Whether it is constant with one float throughout, and which, unless `value` is NULL. */
bool node_is_uniform(const Node *node, float *value);
/* The row-major values of a node that node_is_constant. The caller frees them. */
float *node_values(const Node *node);
/* What those floats miss, or NULL; and the sum of both, for whole numbers within int32. */
float *node_rests(const Node *node);
int32_t *node_integers(const Node *node);
/* Gives an OP_CONSTANT other values, which it takes over. */
void node_set_data(Node *node, float *data);
/* One element of an OP_CONSTANT, exactly. */
static inline double node_value(const Node *node, int64_t index) {
    return (double)node->data[index] + (node->rest ? node->rest[index] : 0);
}

/* Of a conv, matmul or recurrent node: the rows of its weights, over all batches, and the length of
 * one. `bias` has one value for each of product_channels, whatever the batch. */
int64_t node_weight_rows(const Node *node);
int64_t node_weight_columns(const Node *node);

/* How much a pad adds at the end of each axis. */
void padding_after(const Node *node, int64_t *after);

/* A Product with nothing fused. */
Product product_plain(void);
/* Gives a conv or matmul a copy of `product` and its arrays, which must suit the node's shape. */
void node_set_product(Node *node, const Product *product);
/* The channels of a conv's or matmul's dot products, before members are combined. */
int64_t product_channels(const Node *node);
/* The shape that a conv's or matmul's inputs and Product give it. */
GpnpuShape product_shape(const Node *image, const Node *weights, const Product *product);
/* What is wrong with making such a conv or matmul, or NULL. */
const char *product_check(Operation operation, const Node *image, const Node *weights,
                          const Product *product);
int cell_gates(Cell cell);

/* Checks order, names, shapes, bounds and, where there are any, formats. */
bool graph_verify(const Graph *graph, GError **error);
/* The part of that which concerns one node, whose inputs have passed. */
bool node_verify(const Node *node, GError **error);

#endif
