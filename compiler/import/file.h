/* A model file in memory, whatever its format: named tensors, and nodes with attributes. It is
 * checked for form but not yet for meaning. Everything here belongs to the model's arena. No name
 * or list is NULL. */
#ifndef COMPILER_IMPORT_FILE_H
#define COMPILER_IMPORT_FILE_H

#include "compiler/import/arena.h"
#include "compiler/import/element.h"
#include "compiler/import/import.h"

typedef struct FileGraph FileGraph;

typedef struct {
    const char *name;
    const char *reference; /* the enclosing function's attribute that it stands for, or NULL */
    int64_t integer;
    float real;
    const char *text;
    const StoredTensor *tensor;
    const FileGraph *graph;
    GArray *integers, *reals; /* int64_t and float. These, like all but the name, may be NULL. */
    GPtrArray *texts;
} Attribute;

typedef struct {
    const char *name, *type, *domain, *overload; /* the standard domain is "" */
    GPtrArray *inputs, *outputs;                 /* names, with "" for one left out */
    GPtrArray *attributes;
} FileNode;

/* An integer q means scale * (q - zero point). There is one of each for the whole tensor, for each
 * index of `axis`, or for each `block` of indices along it. */
typedef struct {
    const StoredTensor *scales;      /* NULL where the integers mean themselves */
    const StoredTensor *zero_points; /* NULL where they are 0 */
    int64_t axis, block;
} Quantisation;

typedef struct {
    DeclaredPort port;
    ElementType type;                       /* undefined for a sequence, map or optional */
    const char *axis_names[GPNPU_MAX_RANK]; /* of the free axes that have one, or else NULL */
    Quantisation quantisation;
} Declaration;

struct FileGraph {
    GPtrArray *nodes, *initialisers;
    GPtrArray *inputs, *outputs, *inner; /* Declaration */
};

/* The names of a graph's outputs, in a list that belongs to `arena`. */
GPtrArray *file_output_names(Arena *arena, const FileGraph *graph);

typedef struct {
    const char *name, *domain, *overload;
    int64_t opset;               /* 0 where it leaves that to the model */
    GPtrArray *inputs, *outputs; /* names */
    GPtrArray *defaults;         /* Attribute */
    GPtrArray *nodes;
} FileFunction;

typedef struct Operator Operator;
typedef struct Call Call;
typedef struct Value Value;

struct ModelFile {
    Arena *arena;
    const char *name;
    /* Among those of the file's format. NULL where there is none. */
    const Operator *(*find_operator)(const char *domain, const char *type);
    Value *(*apply)(Call *call); /* runs the call's rewrite in the format's own way */
    const char *warning;         /* for whoever imports it, or NULL */
    int64_t opset;
    int64_t bytes; /* with its external weights */
    const FileGraph *graph;
    GHashTable *functions;      /* a set of FileFunction, by domain, name and overload */
    GPtrArray *inputs;          /* the graph's, less its weights */
    GHashTable *external_files; /* GBytes, by real path */
};

/* For readers. Each gives up past its limit; `count` is that of the file's nodes so far. */
const char *file_text(Arena *arena, const uint8_t *bytes, int64_t length);
FileNode *file_node_new(Arena *arena, int *count);
FileGraph *file_graph_new(Arena *arena);

/* The whole of a regular file of at most IMPORT_MAX_FILE_BYTES. */
GBytes *file_read_bytes(const char *path, GError **error);

#endif
