/* The element types, and how each is stored. */
#include "compiler/import/element.h"

#include <math.h>

static const ElementInfo types[] = {
    [ELEMENT_UNDEFINED] = {.name = "unknown"},
    [ELEMENT_FLOAT] = {.name = "float", .bits = 32},
    [ELEMENT_DOUBLE] = {.name = "double", .bits = 64},
    [ELEMENT_FLOAT16] = {.name = "float16", .bits = 16},
    [ELEMENT_BFLOAT16] = {.name = "bfloat16", .bits = 16},
    [ELEMENT_BOOL] = {"bool", 8, true, 0, 1},
    [ELEMENT_UINT4] = {"uint4", 4, true, 0, 15},
    [ELEMENT_INT4] = {"int4", 4, true, -8, 7},
    [ELEMENT_UINT8] = {"uint8", 8, true, 0, UINT8_MAX},
    [ELEMENT_INT8] = {"int8", 8, true, INT8_MIN, INT8_MAX},
    [ELEMENT_UINT16] = {"uint16", 16, true, 0, UINT16_MAX},
    [ELEMENT_INT16] = {"int16", 16, true, INT16_MIN, INT16_MAX},
    [ELEMENT_UINT32] = {"uint32", 32, true, 0, UINT32_MAX},
    [ELEMENT_INT32] = {"int32", 32, true, INT32_MIN, INT32_MAX},
    [ELEMENT_UINT64] = {"uint64", 64, true, 0, INT64_MAX},
    [ELEMENT_INT64] = {"int64", 64, true, INT64_MIN, INT64_MAX},
    [ELEMENT_STRING] = {.name = "string"},
    [ELEMENT_COMPLEX64] = {.name = "complex64"},
    [ELEMENT_COMPLEX128] = {.name = "complex128"},
    [17] = {.name = "float8e4m3fn"},
    [18] = {.name = "float8e4m3fnuz"},
    [19] = {.name = "float8e5m2"},
    [20] = {.name = "float8e5m2fnuz"},
    [23] = {.name = "float4e2m1"},
    [24] = {.name = "float8e8m0"},
    [25] = {.name = "uint2"},
    [26] = {.name = "int2"},
};

const ElementInfo *element_info(int64_t type) {
    return &types[type > 0 && type < (int64_t)G_N_ELEMENTS(types) ? type : ELEMENT_UNDEFINED];
}

size_t stored_size(const StoredTensor *tensor) {
    return (size_t)(gpnpu_shape_elements(&tensor->shape) * element_info(tensor->type)->bits + 7) /
           8;
}

static uint64_t stored_bits(const StoredTensor *tensor, int64_t index) {
    int bytes = types[tensor->type].bits / 8;
    if (bytes == 0)
        return (tensor->bytes[index / 2] >> (index % 2 * 4)) & 0xf;
    uint64_t bits = 0;
    memcpy(&bits, tensor->bytes + index * bytes, (size_t)bytes);
    return GUINT64_FROM_LE(bits);
}

int64_t stored_integer(const StoredTensor *tensor, int64_t index) {
    const ElementInfo *info = &types[tensor->type];
    uint64_t bits = stored_bits(tensor, index);
    if (info->low == 0)
        return (int64_t)MIN(bits, (uint64_t)info->high);
    uint64_t sign = UINT64_C(1) << (info->bits - 1);
    return (int64_t)((bits ^ sign) - sign);
}

static float from_half(uint64_t bits) {
    int exponent = (int)(bits >> 10) & 0x1f;
    float fraction = (float)(bits & 0x3ff);
    float magnitude = exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    if (exponent == 0x1f)
        magnitude = fraction == 0 ? INFINITY : NAN;
    return bits & 0x8000 ? -magnitude : magnitude;
}

float stored_real(const StoredTensor *tensor, int64_t index) {
    if (types[tensor->type].integral)
        return (float)stored_integer(tensor, index);
    uint64_t bits = stored_bits(tensor, index);
    if (tensor->type == ELEMENT_FLOAT16)
        return from_half(bits);
    if (tensor->type == ELEMENT_DOUBLE) {
        double wide;
        memcpy(&wide, &bits, sizeof wide);
        return (float)wide;
    }
    uint32_t word = (uint32_t)(tensor->type == ELEMENT_BFLOAT16 ? bits << 16 : bits);
    float real;
    memcpy(&real, &word, sizeof real);
    return real;
}

bool shape_within_limit(const GpnpuShape *shape) {
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t extent = shape->extents[axis];
        if (extent < 0 || extent > IMPORT_MAX_ELEMENTS / elements)
            return false;
        elements *= MAX(extent, 1);
    }
    return true;
}
