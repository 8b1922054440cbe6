/* A tensor of the model while it is imported, and the algebra in which operators are rewritten.
 *
 * A value is a node of the graph with what the model knows and the graph does not: the element
 * type, integers beyond int32, and how the model quantised it. Unlike the builders of
 * build.h, these functions take a model's numbers unchecked: on a mismatch of shapes, or past a
 * limit, they give up through the arena. Values never change, and axes count from 0. */
#ifndef COMPILER_IMPORT_VALUE_H
#define COMPILER_IMPORT_VALUE_H

#include "compiler/graph/build.h"
#include "compiler/import/arena.h"
#include "compiler/import/element.h"

typedef struct {
    Arena *arena;
    Graph *graph;
    GPtrArray *lists;   /* the scratch lists, which last until the next importer_collect */
    int64_t made_bytes; /* of all those so far, and of the first `counted_nodes` nodes and names */
    int64_t collected_at_bytes;
    int64_t file_bytes; /* of the model, with its external weights */
    int counted_nodes;
    Node *unknown;          /* the last tensor that had to be constant and was not */
    GPtrArray *warnings;    /* held back until no further attempt will repeat them */
    bool appends_to_caches; /* as in ImportOptions */
} Importer;

/* Whatever only moves elements moves all of a value's planes alike. All but the first are
 * constants, and NULL where they would be zero. */
enum {
    PLANE_VALUE,      /* an integer beyond int32 has the nearest int32 here, */
    PLANE_EXCESS_LOW, /* and the two halves of the difference here */
    PLANE_EXCESS_HIGH,
    PLANE_STEP, /* of dequantised weights: the scale that each is a whole multiple of */
    PLANE_COUNT
};

/* An extent that depends on the data. */
typedef struct {
    struct Value *count; /* a scalar */
    int64_t bound;       /* at least 2, so that nothing broadcasts or squeezes the axis */
} Length;

typedef struct Value {
    Importer *importer;
    ElementType type;
    GpnpuShape shape;
    Node *planes[PLANE_COUNT];
    /* Where this has a scale, the value is the integers that encode the node's real numbers. They
     * are computed only on demand, so quantising and dequantising leaves just the rounding. */
    GpnpuFormat encoding;
    bool awaits_rounding; /* was cast to float16 and only moved since: see value_settle */
    /* Unless NULL, the true extent of `length_axis`. The algebra knows nothing of it: only
     * onnx/lengths.c hands it on. A list of extents that has the length among its entries has an
     * `outline` in the place of the axis: a constant with those that are known. */
    const Length *length;
    int length_axis;
    const struct Value *outline;
} Value;

/* The model is wrong, or right but beyond us. */
#define IMPORT_INVALID(importer, ...)                                                              \
    arena_give_up((importer)->arena, GPNPU_ERROR_INPUT, __VA_ARGS__)
#define IMPORT_UNSUPPORTED(importer, ...)                                                          \
    arena_give_up((importer)->arena, GPNPU_ERROR_UNSUPPORTED, __VA_ARGS__)

/* memory.c */

void importer_check_memory(Importer *importer, int64_t more_bytes);
/* Checks the limits before a tensor is made, `constant` if its numbers will take memory now. */
void importer_reserve(Importer *importer, const GpnpuShape *shape, bool constant);
/* A zeroed list that counts against the limits. importer_keep takes over one that has counted. */
void *importer_scratch(Importer *importer, int64_t count, size_t element_bytes);
void *importer_keep(Importer *importer, void *list);
bool importer_wants_collecting(const Importer *importer);
/* Frees the scratch lists, and the numbers of every constant that none of the `values` needs. */
void importer_collect(Importer *importer, const GPtrArray *values);

/* value.c: shapes, and the way into and out of values. */

const char *importer_shape_text(Importer *importer, const GpnpuShape *shape);
void importer_append_axis(Importer *importer, GpnpuShape *shape, int64_t extent);
/* Appends the axes from `first` up to, but without, `end`. */
void importer_append_axes(Importer *importer, GpnpuShape *shape, const GpnpuShape *from, int first,
                          int end);

Value *value_new(Importer *importer, Node *node, ElementType type);
Value *value_copy(const Value *value);
Value *value_from_tensor(Importer *importer, const StoredTensor *tensor);
Value *value_from_reals(Importer *importer, const GpnpuShape *shape, const float *reals);
Value *value_from_integers(Importer *importer, const GpnpuShape *shape, const int64_t *integers);
Value *value_fill(Importer *importer, const GpnpuShape *shape, ElementType type, double number);
Value *value_scalar(Importer *importer, ElementType type, double number);
/* 0, 1, 2... */
Value *value_count_up(Importer *importer, int64_t count);

int64_t value_elements(const Value *value);
/* The product of the extents from axis `first` up to, but without, `end`. */
int64_t value_span(const Value *value, int first, int end);
bool value_is_integral(const Value *value);
bool value_is_constant(const Value *value);
bool value_is_uniform(const Value *value, float *number);
/* The node that holds the numbers as the model sees them. Gives up on an integer beyond int32. */
Node *value_node(const Value *value);
/* These two give up unless the value is constant. */
float *value_reals(const Value *value);
int64_t *value_integers(const Value *value);
/* For a constant of integers: 1 where it is above int32, -1 where below, and else 0. */
Value *value_excess(const Value *value);
/* The int64 nearest to `number` on the side of 0. */
int64_t value_saturate(long double number);
/* The format that stores each number of a type of at most 16 bits as itself. */
GpnpuFormat value_exact_format(ElementType type);

/* value_move.c */

Value *value_view(const Value *value, const GpnpuShape *shape, const View *view);
Value *value_reshape(const Value *value, const GpnpuShape *shape);
/* Adds an axis of extent 1. */
Value *value_unsqueeze(const Value *value, int axis);
/* Adds axes of extent 1 behind the value's, until its first is `axis` of a tensor of `rank`. */
Value *value_align(const Value *value, int axis, int rank);
Value *value_transpose(const Value *value, const int *order);
Value *value_move_axis(const Value *value, int from, int to);
Value *value_slice(const Value *value, int axis, int64_t start, int64_t count, int64_t step);
/* One index of an axis, which the result lacks. */
Value *value_pick(const Value *value, int axis, int64_t index);
Value *value_broadcast(const Value *value, const GpnpuShape *shape);
Value *value_concat(int axis, int64_t count, Value *const *parts);
/* A negative amount crops. */
Value *value_pad(const Value *value, const int64_t *before, const int64_t *after, float number);
/* The value, of which only the first `count` indices along `axis` are meant. */
Value *value_with_length(const Value *value, int axis, Value *count);
/* The same without its length. */
Value *value_at_bound(const Value *value);
G_NORETURN void value_refuse_length(Importer *importer);
/* Gives up where the value, which may be NULL, has an axis whose extent depends on the data. */
void value_check_fixed(const Value *value);
/* The shape with the axes of `replacement` in the place of `axis`. */
GpnpuShape value_shape_replacing(const Value *value, int axis, const GpnpuShape *replacement);
/* The axes of `indices`, which must be in range, take the place of `axis`. */
Value *value_gather(const Value *value, int axis, const Value *indices);
/* The same for a list that is known, by views and concats where it is regular enough. */
Value *value_take(const Value *value, int axis, const int64_t *indices, int64_t count);

/* value_math.c. Arithmetic on integers gives integers, exact for constants. */

/* Keeps the numbers but for their fractions, even where the type does not hold them. */
Value *value_cast(const Value *value, ElementType type);
Value *value_unary(MapFunction function, const Value *x);
Value *value_binary(MapFunction function, const Value *x, const Value *y);
Value *value_add(const Value *x, const Value *y);
Value *value_multiply(const Value *x, const Value *y);
/* With a number as the second operand. */
Value *value_with(MapFunction function, const Value *x, double y);
/* `count` integers 0, `step`, 2 * `step`... that broadcast along `axis` of a tensor of `rank`. */
Value *value_ramp(Importer *importer, int axis, int rank, int64_t count, int64_t step);
Value *value_select(const Value *condition, const Value *chosen, const Value *otherwise);
Value *value_not(const Value *condition);
Value *value_reciprocal(const Value *x);
/* The bits of the axes from `first` up to, but without, `end`. */
unsigned axis_range(int first, int end);
/* Bit a of `axes` stands for axis a, which stays with extent 1. */
Value *value_reduce(Reduction reduction, const Value *value, unsigned axes);
Value *value_mean(const Value *value, unsigned axes);

/* value_product.c */

/* left [..., K] and weights [N, K] make [..., N]. `bias`, [N], may be NULL. */
Value *value_linear(const Value *left, const Value *weights, const Value *bias);
/* As NumPy's matmul. */
Value *value_matmul(const Value *left, const Value *right);
/* As OP_CONV. `bias` may be NULL. */
Value *value_conv(const Value *image, const Value *weights, const Value *bias, Product product);

#endif
