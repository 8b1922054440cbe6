/* Arithmetic on values. The graph's integers end at int32, which would spoil the "to the end" of a
 * slice, so constant integers are computed here instead. */
#include "compiler/graph/functions.h"
#include "compiler/import/value.h"

#include <math.h>

/* A long double holds every int64, on x86-64 and on AArch64. */
static int64_t exact_map(MapFunction function, long double x, long double y, long double z) {
    switch (function) {
    case MAP_NEG: return value_saturate(-x);
    case MAP_ABS: return value_saturate(fabsl(x));
    case MAP_ADD: return value_saturate(x + y);
    case MAP_SUB: return value_saturate(x - y);
    case MAP_MUL: return value_saturate(x * y);
    case MAP_QUOTIENT: return value_saturate((x - fmodl(x, y)) / y);
    case MAP_REMAINDER: return value_saturate(fmodl(x, y));
    case MAP_POW: return value_saturate(y < 0 ? powl(x, y) : roundl(powl(x, y)));
    case MAP_MIN: return (int64_t)MIN(x, y);
    case MAP_MAX: return (int64_t)MAX(x, y);
    case MAP_LESS: return x < y;
    case MAP_EQUAL: return x == y;
    case MAP_SELECT: return (int64_t)(x != 0 ? y : z);
    default: return value_saturate(map_evaluate(function, (double)x, (double)y, (double)z));
    }
}

static Value *fold_exactly(MapFunction function, const Value *const *inputs,
                           const GpnpuShape *shape) {
    Importer *importer = inputs[0]->importer;
    int64_t elements = gpnpu_shape_elements(shape);
    int64_t *result = importer_scratch(importer, elements, sizeof(int64_t));
    const int64_t *numbers[MAP_MAX_ARITY];
    for (int input = 0; input < MAP_MAX_ARITY; input++)
        numbers[input] =
            inputs[input] ? value_integers(value_broadcast(inputs[input], shape)) : result;
    for (int64_t index = 0; index < elements; index++) {
        if ((function == MAP_QUOTIENT || function == MAP_REMAINDER) && numbers[1][index] == 0)
            IMPORT_INVALID(importer, "it divides an integer by zero");
        result[index] = exact_map(function, (long double)numbers[0][index],
                                  (long double)numbers[1][index], (long double)numbers[2][index]);
    }
    return value_from_integers(importer, shape, result);
}

/* The device raises approximately, and a result just short of a whole number must not be cut down
 * to the one below. So a power is rounded. */
static Node *integer_map(Graph *graph, MapFunction function, Node *const *nodes) {
    Node *node = graph_map(graph, function, nodes[0], nodes[1], nodes[2]);
    if (node->integral)
        return node;
    return graph_unary(graph, function == MAP_POW ? MAP_ROUND : MAP_TRUNCATE, node);
}

static ElementType map_type(MapFunction function, const Value *const *inputs) {
    if (function == MAP_LESS || function == MAP_EQUAL)
        return ELEMENT_BOOL;
    const Value *const *data = inputs + (function == MAP_SELECT);
    g_assert(data[0]);
    return data[1] && value_is_integral(data[0]) && !value_is_integral(data[1]) ? data[1]->type
                                                                                : data[0]->type;
}

static Value *nearest_int32(const Value *value) {
    return value_new(value->importer, value->planes[PLANE_VALUE], value->type);
}

/* A constant beyond int32 may still bound, or be compared with, integers at run time. NULL where
 * this is no such map, or its result would itself be beyond int32. */
static Value *map_with_excess(MapFunction function, const Value *const *inputs) {
    int side = inputs[1]->planes[PLANE_EXCESS_LOW] != NULL;
    bool compares = function == MAP_LESS || function == MAP_EQUAL;
    if (!inputs[side]->planes[PLANE_EXCESS_LOW] ||
        !(compares || function == MAP_MIN || function == MAP_MAX))
        return NULL;
    const Value *operands[] = {inputs[0], inputs[1]};
    operands[side] = nearest_int32(inputs[side]);
    Value *signs = value_excess(inputs[side]);
    const Value *signs_alone[2];
    signs_alone[side] = signs;
    signs_alone[1 - side] = value_scalar(signs->importer, signs->type, 0);
    Value *outcome = value_binary(function, signs_alone[0], signs_alone[1]);
    Value *result = value_binary(function, operands[0], operands[1]);
    if (compares)
        return value_select(signs, outcome, result);
    float number;
    return value_is_uniform(outcome, &number) && number == 0 ? result : NULL;
}

static Value *map(MapFunction function, const Value *x, const Value *y, const Value *z) {
    Importer *importer = x->importer;
    const Value *inputs[MAP_MAX_ARITY] = {x, y, z};
    GpnpuShape shape = x->shape;
    bool constant = true;
    bool integral = true;
    for (int input = 0; input < MAP_MAX_ARITY && inputs[input]; input++) {
        GpnpuShape so_far = shape;
        if (!shape_broadcast(&so_far, &inputs[input]->shape, &shape))
            IMPORT_INVALID(importer, "tensors of %s and %s do not broadcast",
                           importer_shape_text(importer, &so_far),
                           importer_shape_text(importer, &inputs[input]->shape));
        constant &= value_is_constant(inputs[input]);
        integral &= value_is_integral(inputs[input]);
    }
    importer_reserve(importer, &shape, constant);
    ElementType type = map_type(function, inputs);
    if (gpnpu_shape_elements(&shape) == 0)
        return value_fill(importer, &shape, type, 0);
    if (integral && function == MAP_DIV)
        function = MAP_QUOTIENT;
    if (constant && integral) {
        Value *result = fold_exactly(function, inputs, &shape);
        result->type = type;
        return result;
    }
    Value *ordered = integral && y && !z ? map_with_excess(function, inputs) : NULL;
    if (ordered)
        return ordered;
    Node *nodes[MAP_MAX_ARITY] = {value_node(x), y ? value_node(y) : NULL,
                                  z ? value_node(z) : NULL};
    Node *node = integral ? integer_map(importer->graph, function, nodes)
                          : graph_map(importer->graph, function, nodes[0], nodes[1], nodes[2]);
    return value_new(importer, node, type);
}

Value *value_unary(MapFunction function, const Value *x) {
    return map(function, x, NULL, NULL);
}

Value *value_binary(MapFunction function, const Value *x, const Value *y) {
    return map(function, x, y, NULL);
}

Value *value_add(const Value *x, const Value *y) {
    return map(MAP_ADD, x, y, NULL);
}

Value *value_multiply(const Value *x, const Value *y) {
    return map(MAP_MUL, x, y, NULL);
}

Value *value_with(MapFunction function, const Value *x, double y) {
    bool is_sum = function == MAP_ADD || function == MAP_SUB;
    if ((is_sum && y == 0) || (function == MAP_MUL && y == 1))
        return value_copy(x);
    int64_t whole = value_saturate(y);
    if (value_is_integral(x) && (double)whole == y)
        return map(function, x, value_from_integers(x->importer, SHAPE_SCALAR, &whole), NULL);
    return map(function, x, value_scalar(x->importer, ELEMENT_FLOAT, y), NULL);
}

Value *value_ramp(Importer *importer, int axis, int rank, int64_t count, int64_t step) {
    return value_align(value_with(MAP_MUL, value_count_up(importer, count), (double)step), axis,
                       rank);
}

Value *value_select(const Value *condition, const Value *chosen, const Value *otherwise) {
    return map(MAP_SELECT, condition, chosen, otherwise);
}

Value *value_not(const Value *condition) {
    return value_binary(MAP_SUB, value_scalar(condition->importer, ELEMENT_BOOL, 1), condition);
}

Value *value_reciprocal(const Value *x) {
    return value_binary(MAP_DIV, value_scalar(x->importer, ELEMENT_FLOAT, 1), x);
}

Value *value_cast(const Value *value, ElementType type) {
    if (type == value->type)
        return value_copy(value);
    if (type == ELEMENT_BOOL)
        return value_not(value_with(MAP_EQUAL, value, 0));
    bool integral = element_info(type)->integral;
    const Node *base = node_base(value->planes[PLANE_VALUE]);
    Value *result = value_copy(value);
    if (!value_is_constant(value)) {
        if (integral && !base->integral && !value_is_integral(value))
            result = value_unary(MAP_TRUNCATE, value);
        result->planes[PLANE_VALUE] = value_node(result);
    } else if (integral && !value_is_integral(value)) {
        result = value_from_integers(value->importer, &value->shape, value_integers(value));
    } else if (!integral && (base->rest || value->planes[PLANE_EXCESS_LOW])) {
        result = value_from_reals(value->importer, &value->shape, value_reals(value));
    }
    result->encoding = (GpnpuFormat){0};
    result->type = type;
    return result;
}

unsigned axis_range(int first, int end) {
    return (1U << end) - (1U << first);
}

/* Halves each axis until one element is left, so that every step is an exact map. */
static Value *reduce_exactly(MapFunction function, const Value *value, unsigned axes) {
    Value *result = value_copy(value);
    for (int axis = 0; axis < value->shape.rank; axis++) {
        while ((axes >> axis & 1) && result->shape.extents[axis] > 1) {
            int64_t extent = result->shape.extents[axis];
            int64_t half = extent / 2;
            Value *parts[] = {value_binary(function, value_slice(result, axis, 0, half, 1),
                                           value_slice(result, axis, half, half, 1)),
                              value_slice(result, axis, 2 * half, extent % 2, 1)};
            result = value_concat(axis, 2, parts);
        }
    }
    return result;
}

Value *value_reduce(Reduction reduction, const Value *value, unsigned axes) {
    Importer *importer = value->importer;
    GpnpuShape shape = value->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes >> axis & 1)
            shape.extents[axis] = 1;
    ElementType type = reduction == REDUCE_ARGMAX ? ELEMENT_INT64 : value->type;
    if (value_elements(value) == 0)
        return value_fill(importer, &shape, type, reduction_identity(reduction));
    if (gpnpu_shape_equal(&shape, &value->shape))
        return reduction == REDUCE_ARGMAX ? value_fill(importer, &shape, type, 0)
                                          : value_copy(value);
    importer_reserve(importer, &value->shape, value_is_constant(value));
    if (reduction != REDUCE_ARGMAX && value_is_constant(value) && value_is_integral(value))
        return reduce_exactly(reduction_step(reduction), value, axes);
    bool picks = reduction == REDUCE_MAX || reduction == REDUCE_MIN;
    Node *input = picks ? value->planes[PLANE_VALUE] : value_node(value);
    Value *result =
        value_new(importer, graph_reduce_axes(importer->graph, reduction, input, axes), type);
    if (picks)
        result->encoding = value->encoding;
    return value_reshape(result, &shape);
}

Value *value_mean(const Value *value, unsigned axes) {
    Value *sum = value_reduce(REDUCE_SUM, value, axes);
    double count = (double)value_elements(value) / (double)MAX(value_elements(sum), 1);
    return value_is_integral(value) ? value_with(MAP_DIV, sum, count)
                                    : value_with(MAP_MUL, sum, 1 / count);
}
