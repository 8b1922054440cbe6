/* The inside of a draft, shared by the file that records it and the file that finishes it. */
#ifndef COMPILER_KERNELS_DRAFT_STEPS_H
#define COMPILER_KERNELS_DRAFT_STEPS_H

#include "compiler/kernels/draft.h"

typedef enum {
    STEP_ITEM,        /* the builder's own, with no values */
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
} DraftStep;

typedef struct {
    int width; /* in registers */
    bool variable, from_lrm;
} ValueKind;

/* A watch's site, and the value that it makes, until it is known which write takes that. */
typedef struct {
    int site, value;
} OpenSite;

struct Draft {
    Alu alu;
    Builder *builder;
    guint first_item; /* the builder's items from here on become steps */
    GArray *steps;    /* DraftStep */
    GArray *values;   /* ValueKind, by id */
    bool has_bounds;
    int32_t low, high;
    TablePlace place;
    bool repeats;
    GArray *open_sites; /* OpenSite */
};

/* Turns what the builder has been given since the last call into steps. */
void draft_absorb_items(Draft *draft);

static inline ValueKind *draft_value_kind(const Draft *draft, Value value) {
    return &g_array_index(draft->values, ValueKind, value.id);
}

#endif
