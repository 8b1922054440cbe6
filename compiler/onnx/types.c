/* ONNX's element types, and how each is stored. */
#include "compiler/onnx/model.h"

#include <math.h>

static const OnnxTypeInfo types[] = {
    [ONNX_UNDEFINED] = {.name = "unknown"},
    [ONNX_FLOAT] = {.name = "float", .bits = 32},
    [ONNX_DOUBLE] = {.name = "double", .bits = 64},
    [ONNX_FLOAT16] = {.name = "float16", .bits = 16},
    [ONNX_BFLOAT16] = {.name = "bfloat16", .bits = 16},
    [ONNX_BOOL] = {"bool", 8, true, 0, 1},
    [ONNX_UINT4] = {"uint4", 4, true, 0, 15},
    [ONNX_INT4] = {"int4", 4, true, -8, 7},
    [ONNX_UINT8] = {"uint8", 8, true, 0, UINT8_MAX},
    [ONNX_INT8] = {"int8", 8, true, INT8_MIN, INT8_MAX},
    [ONNX_UINT16] = {"uint16", 16, true, 0, UINT16_MAX},
    [ONNX_INT16] = {"int16", 16, true, INT16_MIN, INT16_MAX},
    [ONNX_UINT32] = {"uint32", 32, true, 0, UINT32_MAX},
    [ONNX_INT32] = {"int32", 32, true, INT32_MIN, INT32_MAX},
    [ONNX_UINT64] = {"uint64", 64, true, 0, INT64_MAX},
    [ONNX_INT64] = {"int64", 64, true, INT64_MIN, INT64_MAX},
    [ONNX_STRING] = {.name = "string"},
    [14] = {.name = "complex64"},
    [15] = {.name = "complex128"},
    [17] = {.name = "float8e4m3fn"},
    [18] = {.name = "float8e4m3fnuz"},
    [19] = {.name = "float8e5m2"},
    [20] = {.name = "float8e5m2fnuz"},
    [23] = {.name = "float4e2m1"},
};

const OnnxTypeInfo *onnx_type_info(int64_t type) {
    return &types[type > 0 && type < (int64_t)G_N_ELEMENTS(types) ? type : ONNX_UNDEFINED];
}

static uint64_t stored_bits(const OnnxTensor *tensor, int64_t index) {
    int bytes = types[tensor->type].bits / 8;
    if (bytes == 0)
        return (tensor->bytes[index / 2] >> (index % 2 * 4)) & 0xf;
    uint64_t bits = 0;
    memcpy(&bits, tensor->bytes + index * bytes, (size_t)bytes);
    return GUINT64_FROM_LE(bits);
}

int64_t onnx_tensor_integer(const OnnxTensor *tensor, int64_t index) {
    const OnnxTypeInfo *info = &types[tensor->type];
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

float onnx_tensor_real(const OnnxTensor *tensor, int64_t index) {
    if (types[tensor->type].integral)
        return (float)onnx_tensor_integer(tensor, index);
    uint64_t bits = stored_bits(tensor, index);
    if (tensor->type == ONNX_FLOAT16)
        return from_half(bits);
    if (tensor->type == ONNX_DOUBLE) {
        double wide;
        memcpy(&wide, &bits, sizeof wide);
        return (float)wide;
    }
    uint32_t word = (uint32_t)(tensor->type == ONNX_BFLOAT16 ? bits << 16 : bits);
    float real;
    memcpy(&real, &word, sizeof real);
    return real;
}

bool onnx_shape_within_limit(const GpnpuShape *shape) {
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t extent = shape->extents[axis];
        if (extent < 0 || extent > ONNX_MAX_ELEMENTS / elements)
            return false;
        elements *= MAX(extent, 1);
    }
    return true;
}
