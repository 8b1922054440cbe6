/* The types of a model's elements, and tensors as files store them. */
#ifndef COMPILER_IMPORT_ELEMENT_H
#define COMPILER_IMPORT_ELEMENT_H

#include "compiler/graph/graph.h"

/* docs/onnx.md explains each. Floats for all of the device's 1 GB of weights take 4 GB. */
#define IMPORT_MAX_FILE_BYTES (INT64_C(4) << 30)
enum {
    IMPORT_MAX_CONSTANT_BYTES = 640 << 20,
    IMPORT_MAX_GROWTH = 256, /* a byte may be four weights, each a float in several constants */
    IMPORT_MAX_ELEMENTS = GRAPH_MAX_ELEMENTS,
    IMPORT_MAX_NAME_BYTES = 1 << 16,
    IMPORT_MAX_ATTRIBUTES = 256,
    IMPORT_MAX_NESTING = 32,
    IMPORT_MAX_NODES = 100000,
    IMPORT_MAX_ENTRIES = 2000000,
    IMPORT_MAX_PRIMITIVES = GRAPH_MAX_NODES,
};

/* Numbered as ONNX numbers them. */
typedef enum {
    ELEMENT_UNDEFINED = 0,
    ELEMENT_FLOAT = 1,
    ELEMENT_UINT8 = 2,
    ELEMENT_INT8 = 3,
    ELEMENT_UINT16 = 4,
    ELEMENT_INT16 = 5,
    ELEMENT_INT32 = 6,
    ELEMENT_INT64 = 7,
    ELEMENT_STRING = 8,
    ELEMENT_BOOL = 9,
    ELEMENT_FLOAT16 = 10,
    ELEMENT_DOUBLE = 11,
    ELEMENT_UINT32 = 12,
    ELEMENT_UINT64 = 13,
    ELEMENT_COMPLEX64 = 14,
    ELEMENT_COMPLEX128 = 15,
    ELEMENT_BFLOAT16 = 16,
    ELEMENT_UINT4 = 21,
    ELEMENT_INT4 = 22,
} ElementType;

typedef struct {
    const char *name;
    int bits; /* 0 for a type that we cannot compute with */
    bool integral;
    int64_t low, high;
} ElementInfo;

/* Takes any number, since files hold any. */
const ElementInfo *element_info(int64_t type);

typedef struct {
    const char *name;
    ElementType type;
    GpnpuShape shape;
    const uint8_t *bytes; /* little-endian and packed; NULL where the type is not one of ours */
} StoredTensor;

/* How many bytes its elements take. */
size_t stored_size(const StoredTensor *tensor);
int64_t stored_integer(const StoredTensor *tensor, int64_t index);
float stored_real(const StoredTensor *tensor, int64_t index);
/* Whether no extent is negative, and those that are not 0 stay within IMPORT_MAX_ELEMENTS. */
bool shape_within_limit(const GpnpuShape *shape);

#endif
