/* An ONNX file in memory: those parts of onnx.proto that the import needs, checked for form but
 * not yet for meaning. Everything here belongs to the model's arena. No name or list is NULL. */
#ifndef COMPILER_ONNX_MODEL_H
#define COMPILER_ONNX_MODEL_H

#include "compiler/onnx/arena.h"
#include "compiler/onnx/onnx.h"

/* docs/onnx.md explains each. */
enum {
    ONNX_MAX_FILE_BYTES = 256 << 20,
    ONNX_MAX_CONSTANT_BYTES = 640 << 20,
    ONNX_MAX_ELEMENTS = GRAPH_MAX_ELEMENTS,
    ONNX_MAX_NAME_BYTES = 1 << 16,
    ONNX_MAX_ATTRIBUTES = 256,
    ONNX_MAX_NESTING = 32,
    ONNX_MAX_NODES = 100000,
    ONNX_MAX_ENTRIES = 2000000,
    ONNX_MAX_PRIMITIVES = GRAPH_MAX_NODES,
    ONNX_NEWEST_OPSET = 23,
};

/* TensorProto.DataType */
typedef enum {
    ONNX_UNDEFINED = 0,
    ONNX_FLOAT = 1,
    ONNX_UINT8 = 2,
    ONNX_INT8 = 3,
    ONNX_UINT16 = 4,
    ONNX_INT16 = 5,
    ONNX_INT32 = 6,
    ONNX_INT64 = 7,
    ONNX_STRING = 8,
    ONNX_BOOL = 9,
    ONNX_FLOAT16 = 10,
    ONNX_DOUBLE = 11,
    ONNX_UINT32 = 12,
    ONNX_UINT64 = 13,
    ONNX_BFLOAT16 = 16,
    ONNX_UINT4 = 21,
    ONNX_INT4 = 22,
} OnnxType;

typedef struct {
    const char *name;
    int bits; /* 0 for a type that we cannot compute with */
    bool integral;
    int64_t low, high;
} OnnxTypeInfo;

/* Takes any number, since files hold any. */
const OnnxTypeInfo *onnx_type_info(int64_t type);

typedef struct {
    const char *name;
    OnnxType type;
    GpnpuShape shape;
    const uint8_t *bytes; /* little-endian and packed; NULL where the type is not one of ours */
} OnnxTensor;

int64_t onnx_tensor_integer(const OnnxTensor *tensor, int64_t index);
float onnx_tensor_real(const OnnxTensor *tensor, int64_t index);
/* Whether no extent is negative, and those that are not 0 stay within ONNX_MAX_ELEMENTS. */
bool onnx_shape_within_limit(const GpnpuShape *shape);

typedef struct OnnxGraph OnnxGraph;

typedef struct {
    const char *name;
    const char *reference; /* the enclosing function's attribute that it stands for, or NULL */
    int64_t integer;
    float real;
    const char *text;
    const OnnxTensor *tensor;
    const OnnxGraph *graph;
    GArray *integers, *reals; /* int64_t and float. These, like all but the name, may be NULL. */
    GPtrArray *texts;
} OnnxAttribute;

typedef struct {
    const char *name, *type, *domain, *overload; /* the standard domain is "" */
    GPtrArray *inputs, *outputs;                 /* names, with "" for one left out */
    GPtrArray *attributes;
} OnnxNode;

typedef struct {
    OnnxPort port;
    OnnxType type;                          /* undefined for a sequence, map or optional */
    const char *axis_names[GPNPU_MAX_RANK]; /* of the free axes that have one, or else NULL */
} OnnxDeclaration;

struct OnnxGraph {
    GPtrArray *nodes, *initialisers;
    GPtrArray *inputs, *outputs, *inner; /* OnnxDeclaration */
};

/* The names of a graph's outputs, in a list that belongs to `arena`. */
GPtrArray *onnx_output_names(Arena *arena, const OnnxGraph *graph);

typedef struct {
    const char *name, *domain, *overload;
    int64_t opset;               /* 0 where it leaves that to the model */
    GPtrArray *inputs, *outputs; /* names */
    GPtrArray *defaults;         /* OnnxAttribute */
    GPtrArray *nodes;
} OnnxFunction;

struct OnnxModel {
    Arena *arena;
    const char *name;
    int64_t opset;
    const OnnxGraph *graph;
    GHashTable *functions;      /* a set of OnnxFunction, by domain, name and overload */
    GPtrArray *inputs;          /* the graph's, less its weights */
    GHashTable *external_files; /* GBytes, by real path */
};

#endif
