/* The inside of a builder, shared by the files that record its steps and those that finish them. */
#ifndef COMPILER_CODEGEN_STEPS_H
#define COMPILER_CODEGEN_STEPS_H

#include "compiler/codegen/values.h"

typedef enum {
    STEP_ITEM,        /* with no values */
    STEP_PURE,        /* its result depends on its operands alone, so it may move */
    STEP_REQUANTISER, /* pure too: puts `words` in four registers */
    STEP_PINNED,      /* touches memory, a variable or the predicate, or is watched */
    STEP_DROPPED,
} StepKind;

/* Operands of the instruction that are values are filled in when registers are picked. A value in
 * `a` of a load is its per-PE offset. */
typedef struct {
    StepKind kind;
    Item item;
    Value d, a, b;
    IsaRequantiser words;
    int bounds; /* that it clamps to, counted from 1; or 0 */
} Step;

typedef struct {
    int width; /* in registers */
    bool variable, from_lrm;
} ValueKind;

/* A site, and the value that it makes, until it is known which write takes that. */
typedef struct {
    guint site;
    int value;
} OpenSite;

/* A pair of bounds, and the scalar registers that hold them. */
typedef struct {
    int32_t limits[2];
    int registers[2];
} Bounds;

enum { BUILDER_MAX_BOUNDS = 2 };

struct Builder {
    Alu alu;
    const GpnpuMachine *machine;
    Body *body; /* so far, with no items */
    GError *error;
    GArray *steps;  /* Step */
    GArray *values; /* ValueKind, by id */
    uint32_t taken_x, ever_taken_x;
    int routine_count;

    Bounds bounds[BUILDER_MAX_BOUNDS];
    int bounds_count, claimed_bounds;
    TablePlace tables;
    bool repeats;
    int sharing_pes;
    GArray *open_sites; /* OpenSite */
};

static inline ValueKind *value_kind(const Builder *builder, Value value) {
    return &g_array_index(builder->values, ValueKind, value.id);
}

Alu builder_alu_functions(void);
/* A register that no code so far has used, so that it can hold one value from the start. */
int builder_take_lasting_x(Builder *builder);
/* Appends the steps to the body's items. False where the PEs' registers do not suffice. */
bool registers_allocate(const Builder *builder);
/* Turns additions to an address into the steps of the accesses before them. */
void increments_fold(GArray *items);

#endif
