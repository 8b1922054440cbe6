/* Makes values and reads them. */
#include "compiler/import/value.h"

#include <inttypes.h>
#include <math.h>

const char *importer_shape_text(Importer *importer, const GpnpuShape *shape) {
    return arena_keep(importer->arena, gpnpu_shape_text(shape), g_free);
}

void importer_append_axis(Importer *importer, GpnpuShape *shape, int64_t extent) {
    if (shape->rank == GPNPU_MAX_RANK)
        IMPORT_UNSUPPORTED(importer, "it needs more than the limit of %d axes", GPNPU_MAX_RANK);
    shape->extents[shape->rank++] = extent;
}

void importer_append_axes(Importer *importer, GpnpuShape *shape, const GpnpuShape *from, int first,
                          int end) {
    for (int axis = first; axis < end; axis++)
        importer_append_axis(importer, shape, from->extents[axis]);
}

Value *value_new(Importer *importer, Node *node, ElementType type) {
    return value_copy(
        &(Value){.importer = importer, .type = type, .shape = node->shape, .planes = {node}});
}

Value *value_copy(const Value *value) {
    Value *copy = ARENA_NEW(value->importer->arena, Value, 1);
    *copy = *value;
    return copy;
}

Value *value_from_reals(Importer *importer, const GpnpuShape *shape, const float *reals) {
    importer_reserve(importer, shape, true);
    return value_new(importer, graph_constant(importer->graph, shape, reals), ELEMENT_FLOAT);
}

static int32_t plane_share(int64_t integer, int plane) {
    int64_t nearest = CLAMP(integer, INT32_MIN, INT32_MAX);
    uint64_t excess = (uint64_t)(integer - nearest);
    return (int32_t)(plane == PLANE_VALUE        ? (uint64_t)nearest
                     : plane == PLANE_EXCESS_LOW ? excess
                                                 : excess >> 32);
}

Value *value_from_integers(Importer *importer, const GpnpuShape *shape, const int64_t *integers) {
    Value value = {.importer = importer, .type = ELEMENT_INT64, .shape = *shape};
    bool exceeds = false;
    for (int plane = PLANE_VALUE; plane <= (exceeds ? PLANE_EXCESS_HIGH : PLANE_VALUE); plane++) {
        importer_reserve(importer, shape, true);
        int64_t elements = gpnpu_shape_elements(shape);
        int32_t *shares = g_new(int32_t, (size_t)elements);
        for (int64_t index = 0; index < elements; index++) {
            shares[index] = plane_share(integers[index], plane);
            exceeds |= shares[index] != integers[index];
        }
        value.planes[plane] = graph_integers(importer->graph, shape, shares);
        g_free(shares);
    }
    return value_copy(&value);
}

Value *value_from_tensor(Importer *importer, const StoredTensor *tensor) {
    const ElementInfo *info = element_info(tensor->type);
    if (!tensor->bytes)
        IMPORT_UNSUPPORTED(importer, "tensors of type %s are not supported", info->name);
    importer_reserve(importer, &tensor->shape, true);
    int64_t elements = gpnpu_shape_elements(&tensor->shape);
    if (info->integral && info->bits > 16) {
        int64_t *integers = importer_scratch(importer, elements, sizeof(int64_t));
        for (int64_t index = 0; index < elements; index++)
            integers[index] = stored_integer(tensor, index);
        Value *value = value_from_integers(importer, &tensor->shape, integers);
        value->type = tensor->type;
        return value;
    }
    float *data = g_new(float, (size_t)MAX(elements, 1));
    for (int64_t index = 0; index < elements; index++)
        data[index] = stored_real(tensor, index);
    return value_new(importer, graph_constant_take(importer->graph, &tensor->shape, data),
                     tensor->type);
}

Value *value_fill(Importer *importer, const GpnpuShape *shape, ElementType type, double number) {
    importer_reserve(importer, shape, false);
    if (!element_info(type)->integral || !(fabs(number) > 0x1p24))
        return value_new(importer, graph_fill(importer->graph, shape, (float)number), type);
    const ElementInfo *info = element_info(type);
    int64_t whole = CLAMP(value_saturate(number), info->low, info->high);
    Value *exact = value_from_integers(importer, SHAPE_SCALAR, &whole);
    exact->type = type;
    return value_broadcast(exact, shape);
}

Value *value_scalar(Importer *importer, ElementType type, double number) {
    return value_fill(importer, SHAPE_SCALAR, type, number);
}

Value *value_count_up(Importer *importer, int64_t count) {
    /* Both the list and its floats have to fit, which is quicker to learn before filling either. */
    importer_reserve(importer, SHAPE(count), false);
    importer_check_memory(importer, count * (int64_t)(sizeof(int64_t) + sizeof(float)));
    int64_t *integers = importer_scratch(importer, count, sizeof(int64_t));
    for (int64_t index = 0; index < count; index++)
        integers[index] = index;
    return value_from_integers(importer, SHAPE(count), integers);
}

int64_t value_elements(const Value *value) {
    return gpnpu_shape_elements(&value->shape);
}

int64_t value_span(const Value *value, int first, int end) {
    int64_t elements = 1;
    for (int axis = first; axis < end; axis++)
        elements *= value->shape.extents[axis];
    return elements;
}

bool value_is_integral(const Value *value) {
    return element_info(value->type)->integral;
}

bool value_is_constant(const Value *value) {
    return node_is_constant(value->planes[PLANE_VALUE]);
}

bool value_is_uniform(const Value *value, float *number) {
    return value_elements(value) > 0 && !value->planes[PLANE_EXCESS_LOW] &&
           node_is_uniform(value->planes[PLANE_VALUE], number);
}

GpnpuFormat value_exact_format(ElementType type) {
    const ElementInfo *info = element_info(type);
    GpnpuType narrow = info->low < 0 ? GPNPU_I8 : GPNPU_U8;
    GpnpuType wide = info->low < 0 ? GPNPU_I16 : GPNPU_U16;
    return (GpnpuFormat){.type = info->bits <= 8 ? narrow : wide,
                         .scale = 1,
                         .low = (int32_t)info->low,
                         .high = (int32_t)info->high};
}

static void refuse_excess(const Value *value) {
    const int64_t *integers = value_integers(value);
    for (int64_t index = 0; index < value_elements(value); index++)
        if (integers[index] < INT32_MIN || integers[index] > INT32_MAX)
            IMPORT_UNSUPPORTED(value->importer,
                               "%" PRId64 " is needed at run time, where integers have 32 bits",
                               integers[index]);
}

Node *value_node(const Value *value) {
    if (value->planes[PLANE_EXCESS_LOW])
        refuse_excess(value);
    Node *node = value->planes[PLANE_VALUE];
    if (value->encoding.scale == 0)
        return node;
    Graph *graph = value->importer->graph;
    node = graph_with_scalar(graph, MAP_MUL, node, (float)(1 / value->encoding.scale));
    if (value->encoding.zero_point != 0)
        node = graph_with_scalar(graph, MAP_ADD, node, (float)value->encoding.zero_point);
    GpnpuFormat exact = value_exact_format(value->type);
    return graph_quantise(graph, node, &exact);
}

/* Checks that a list of the value's numbers can be had, and counts its memory. */
static void prepare_list(const Value *value) {
    Importer *importer = value->importer;
    if (!value_is_constant(value)) {
        importer->unknown = value->planes[PLANE_VALUE];
        IMPORT_UNSUPPORTED(importer, "'%s' must be known when compiling, but depends on the input",
                           importer->unknown->name);
    }
    importer_reserve(importer, &value->shape, true);
    importer->made_bytes += value_elements(value) * (int64_t)sizeof(float);
}

float *value_reals(const Value *value) {
    prepare_list(value);
    if (value_elements(value) == 0)
        return arena_allocate(value->importer->arena, sizeof(float));
    float *reals = importer_keep(value->importer, node_values(value->planes[PLANE_VALUE]));
    const int64_t *large = value->planes[PLANE_EXCESS_LOW] ? value_integers(value) : NULL;
    for (int64_t index = 0; large && index < value_elements(value); index++)
        reals[index] = (float)large[index];
    return reals;
}

static void add_plane(const Value *value, int plane, int64_t *integers) {
    g_autofree int32_t *shares = node_integers(value->planes[plane]);
    for (int64_t index = 0; index < value_elements(value); index++) {
        uint64_t bits = (uint32_t)shares[index];
        bits = plane == PLANE_VALUE        ? (uint64_t)shares[index]
               : plane == PLANE_EXCESS_LOW ? bits
                                           : bits << 32;
        integers[index] = (int64_t)((uint64_t)integers[index] + bits);
    }
}

int64_t *value_integers(const Value *value) {
    prepare_list(value);
    int64_t elements = value_elements(value);
    int64_t *integers = importer_scratch(value->importer, elements, sizeof(int64_t));
    const float *reals = value_is_integral(value) ? NULL : value_reals(value);
    for (int64_t index = 0; reals && index < elements; index++)
        integers[index] = value_saturate(reals[index]);
    for (int plane = PLANE_VALUE; !reals && elements > 0 && plane <= PLANE_EXCESS_HIGH; plane++)
        if (value->planes[plane])
            add_plane(value, plane, integers);
    return integers;
}

Value *value_excess(const Value *value) {
    int64_t *signs = value_integers(value);
    for (int64_t index = 0; index < value_elements(value); index++)
        signs[index] = (signs[index] > INT32_MAX) - (signs[index] < INT32_MIN);
    return value_from_integers(value->importer, &value->shape, signs);
}

int64_t value_saturate(long double number) {
    if (isnan(number))
        return 0;
    return (int64_t)CLAMP(number, (long double)INT64_MIN, (long double)INT64_MAX);
}
