/* The names of the primitives, and the float meaning of each map.
 *
 * One list gives every map's name, arity and formula. It is expanded into the table, into a scalar
 * evaluator in doubles and into loops over floats; <tgmath.h> picks the precision of each call. */
#include "compiler/graph/functions.h"

#include <tgmath.h>

/* When a map's result is whole. */
typedef enum { NEVER, AS_INPUTS, ALWAYS } Wholeness;

/* clang-format off */
#define EACH_MAP(MAP)                                                                              \
    MAP(MAP_COPY,     "copy",     1, AS_INPUTS, x)                                                 \
    MAP(MAP_NEG,      "neg",      1, AS_INPUTS, -x)                                                \
    MAP(MAP_ABS,      "abs",      1, AS_INPUTS, fabs(x))                                           \
    MAP(MAP_SQRT,     "sqrt",     1, NEVER,     sqrt(x))                                           \
    MAP(MAP_EXP,      "exp",      1, NEVER,     exp(x))                                            \
    MAP(MAP_LOG,      "log",      1, NEVER,     log(x))                                            \
    MAP(MAP_SIN,      "sin",      1, NEVER,     sin(x))                                            \
    MAP(MAP_COS,      "cos",      1, NEVER,     cos(x))                                            \
    MAP(MAP_TANH,     "tanh",     1, NEVER,     tanh(x))                                           \
    MAP(MAP_SIGMOID,  "sigmoid",  1, NEVER,     1 / (1 + exp(-x)))                                 \
    MAP(MAP_ERF,      "erf",      1, NEVER,     erf(x))                                            \
    MAP(MAP_SOFTPLUS, "softplus", 1, NEVER,     (x > 0 ? x : 0) + log1p(exp(-fabs(x))))            \
    MAP(MAP_FLOOR,    "floor",    1, ALWAYS,    floor(x))                                          \
    MAP(MAP_CEIL,     "ceil",     1, ALWAYS,    ceil(x))                                           \
    MAP(MAP_ROUND,    "round",    1, ALWAYS,    rint(x))                                           \
    MAP(MAP_TRUNCATE, "truncate", 1, ALWAYS,    trunc(x))                                          \
    MAP(MAP_EXPONENT, "exponent", 1, ALWAYS,    x == 0 ? MAP_EXPONENT_OF_ZERO : logb(x) + 1)       \
    MAP(MAP_ADD,      "add",      2, AS_INPUTS, x + y)                                             \
    MAP(MAP_SUB,      "sub",      2, AS_INPUTS, x - y)                                             \
    MAP(MAP_MUL,      "mul",      2, AS_INPUTS, x * y)                                             \
    MAP(MAP_DIV,      "div",      2, NEVER,     x / y)                                             \
    MAP(MAP_MIN,      "min",      2, AS_INPUTS, y < x ? y : x)                                     \
    MAP(MAP_MAX,      "max",      2, AS_INPUTS, y > x ? y : x)                                     \
    MAP(MAP_POW,      "pow",      2, NEVER,     pow(x, y))                                         \
    MAP(MAP_QUOTIENT, "quotient", 2, ALWAYS,    y != 0 ? (x - fmod(x, y)) / y : 0)                 \
    MAP(MAP_REMAINDER, "remainder", 2, ALWAYS,  y != 0 ? fmod(x, y) : 0)                           \
    MAP(MAP_LDEXP,    "ldexp",    2, NEVER,     x * power_of_two(y))                               \
    MAP(MAP_LESS,     "less",     2, ALWAYS,    x < y ? 1.0F : 0.0F)                               \
    MAP(MAP_EQUAL,    "equal",    2, ALWAYS,    x == y ? 1.0F : 0.0F)                              \
    MAP(MAP_SELECT,   "select",   3, AS_INPUTS, x != 0 ? y : z)
/* clang-format on */

/* Written into the exponent field, at a tenth of the cost of ldexp. */
static inline double power_of_two(double exponent) {
    int64_t whole = exponent > -1000 ? (int64_t)MIN(exponent, 1000) : -1000;
    uint64_t bits = (uint64_t)(whole + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static const struct {
    const char *name;
    int arity;
    Wholeness wholeness;
} maps[] = {
#define ROW(function, name, arity, wholeness, formula) [function] = {name, arity, wholeness},
    EACH_MAP(ROW)};

const char *map_name(MapFunction function) {
    return maps[function].name;
}

int map_arity(MapFunction function) {
    return maps[function].arity;
}

bool map_is_integral(MapFunction function, bool integral_inputs) {
    return maps[function].wholeness == ALWAYS ||
           (maps[function].wholeness == AS_INPUTS && integral_inputs);
}

double map_evaluate(MapFunction function, double x, double y, double z) {
    switch (function) {
#define CASE(function, name, arity, wholeness, formula)                                            \
    case function: return formula;
        EACH_MAP(CASE)
    default: g_assert_not_reached();
    }
}

/* A loop of a fixed length into a local array is vectorised even at -O2, and lets the output be one
 * of the inputs. */
enum { LANES = 8 };

#define DEFINE_RUN(function, name, arity, wholeness, formula)                                      \
    static inline float one_##function(float x, G_GNUC_UNUSED float y, G_GNUC_UNUSED float z) {    \
        return (float)(formula);                                                                   \
    }                                                                                              \
    static void run_##function(const float *x, const float *y, const float *z, float *output,      \
                               int64_t count) {                                                    \
        int64_t i = 0;                                                                             \
        for (float lanes[LANES]; i + LANES <= count; i += LANES) {                                 \
            for (int lane = 0; lane < LANES; lane++)                                               \
                lanes[lane] = one_##function(x[i + lane], y[i + lane], z[i + lane]);               \
            memcpy(output + i, lanes, sizeof lanes);                                               \
        }                                                                                          \
        for (; i < count; i++)                                                                     \
            output[i] = one_##function(x[i], y[i], z[i]);                                          \
    }
EACH_MAP(DEFINE_RUN)

void map_evaluate_run(MapFunction function, const float *const *inputs, float *output,
                      int64_t count) {
    static void (*const runs[])(const float *, const float *, const float *, float *, int64_t) = {
#define RUN(function, name, arity, wholeness, formula) [function] = run_##function,
        EACH_MAP(RUN)};
    int last = map_arity(function) - 1;
    runs[function](inputs[0], inputs[MIN(1, last)], inputs[last], output, count);
}

const char *operation_name(Operation operation) {
    static const char *const names[] = {[OP_INPUT] = "input",
                                        [OP_CONSTANT] = "constant",
                                        [OP_VIEW] = "view",
                                        [OP_CONCAT] = "concat",
                                        [OP_PAD] = "pad",
                                        [OP_MAP] = "map",
                                        [OP_REDUCE] = "reduce",
                                        [OP_CONV] = "conv",
                                        [OP_MATMUL] = "matmul",
                                        [OP_GATHER] = "gather",
                                        [OP_RECURRENT] = "recurrent",
                                        [OP_SUPPRESS] = "suppress",
                                        [OP_QUANTISE] = "quantise",
                                        [OP_CUSTOM] = "custom"};
    return names[operation];
}

const char *reduction_name(Reduction reduction) {
    static const char *const names[] = {[REDUCE_SUM] = "reduce_sum",
                                        [REDUCE_PRODUCT] = "reduce_product",
                                        [REDUCE_MAX] = "reduce_max",
                                        [REDUCE_MIN] = "reduce_min",
                                        [REDUCE_ARGMAX] = "reduce_argmax"};
    return names[reduction];
}

const char *cell_name(Cell cell) {
    static const char *const names[] = {
        [CELL_RNN] = "rnn", [CELL_GRU] = "gru", [CELL_LSTM] = "lstm"};
    return names[cell];
}

const char *node_kind(const Node *node) {
    switch (node->operation) {
    case OP_MAP: return map_name(node->function);
    case OP_REDUCE: return reduction_name(node->reduction);
    case OP_RECURRENT: return cell_name(node->recurrence.cell);
    default: return operation_name(node->operation);
    }
}

float reduction_identity(Reduction reduction) {
    static const float identities[REDUCE_COUNT] = {
        [REDUCE_PRODUCT] = 1, [REDUCE_MAX] = -INFINITY, [REDUCE_MIN] = INFINITY};
    return identities[reduction];
}

MapFunction reduction_step(Reduction reduction) {
    static const MapFunction steps[] = {[REDUCE_SUM] = MAP_ADD,
                                        [REDUCE_PRODUCT] = MAP_MUL,
                                        [REDUCE_MAX] = MAP_MAX,
                                        [REDUCE_MIN] = MAP_MIN};
    g_assert(reduction != REDUCE_ARGMAX);
    return steps[reduction];
}
