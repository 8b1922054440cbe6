/* One node of the model as its operator's rewrite sees it.
 *
 * To add an operator, write a function that makes its result from the algebra of value.h, and give
 * it a row in the table at the end of that file. */
#ifndef COMPILER_IMPORT_CALL_H
#define COMPILER_IMPORT_CALL_H

#include "compiler/import/file.h"
#include "compiler/import/value.h"

typedef struct Visit Visit;

struct Call {
    Importer *importer;
    const char *name; /* of the node, for messages */
    const Operator *row;
    int64_t opset;
    GPtrArray *attributes; /* Attribute */
    int input_count, output_count;
    Value **inputs; /* NULL for one left out */
    Value **outputs;
    const bool *wanted; /* whether anything reads each output */
    const Declaration **declared_inputs, **declared_outputs; /* NULL where the file has none */
    Visit *visit;                                            /* the walk's own record of the node */
};

/* Returns the first output, and gives any others to call_set_output. */
typedef Value *Rewrite(Call *call);

struct Operator {
    const char *type;
    Rewrite *rewrite;
    int variant;            /* tells apart the operators that share a rewrite */
    const char *attributes; /* all that it may have, with spaces between */
    const char *note;       /* for the manual */
};

/* Searches a table that ends with an empty row. NULL where it has none of that type. */
const Operator *operator_among(const Operator *rows, const char *type);
bool operator_has_attribute(const Operator *row, const char *name);

#define CALL_INVALID(call, ...) IMPORT_INVALID((call)->importer, __VA_ARGS__)
#define CALL_UNSUPPORTED(call, ...) IMPORT_UNSUPPORTED((call)->importer, __VA_ARGS__)
void call_warn(const Call *call, const char *text);

/* call_input gives up where call_optional returns NULL. */
Value *call_optional(const Call *call, int index);
Value *call_input(const Call *call, int index);
Value *call_input_of_rank(const Call *call, int index, int least, int most);
/* An input that must be one constant number. */
int64_t call_input_integer(const Call *call, int index);
float call_input_real(const Call *call, int index);
/* An input that must be a constant list of extents. They are not checked. */
GpnpuShape call_input_shape(const Call *call, int index);
bool call_wants(const Call *call, int output);
void call_set_output(Call *call, int output, Value *value);

/* Rewrites the graph in an attribute for these arguments, and returns its `result_count` results.
 */
Value **call_subgraph(const Call *call, const char *name, int argument_count,
                      Value *const *arguments, int result_count);

/* NULL where the node lacks it. */
const Attribute *call_attribute(const Call *call, const char *name);
/* Its tensor, its list, or else its one number as a float. */
Value *value_from_attribute(Importer *importer, const Attribute *attribute);
int64_t call_integer(const Call *call, const char *name, int64_t fallback);
float call_real(const Call *call, const char *name, float fallback);
/* The position of a string attribute among the NULL-terminated `choices`, 0 by default. */
int call_choice(const Call *call, const char *name, const char *const *choices);
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
/* An attribute that names an element type. */
ElementType call_type(const Call *call, const char *name, ElementType fallback);

typedef struct {
    int64_t count;
    const int64_t *values; /* NULL where the list was left out */
} Integers;

enum { NO_INPUT = -1 };
/* Many lists were attributes in early opsets and became inputs later: this takes either. `name`
 * may be NULL, or `index` NO_INPUT. */
Integers call_integers(const Call *call, const char *name, int index);
/* Returns `number`, which a message calls `what`, if it lies between `least` and the limit on a
 * tensor's elements. Sums and products of two such numbers cannot overflow. */
int64_t call_bounded(const Call *call, const char *what, int64_t number, int64_t least);
/* Counts a negative axis from the end. */
int call_axis(const Call *call, int64_t axis, int rank);
/* Fills `axes` from a list of different axes, or with all if it was left out. Returns how many. */
int call_axes(const Call *call, Integers list, int rank, int *axes);
/* The same as bits. */
unsigned call_axis_set(const Call *call, Integers list, int rank);

#endif
