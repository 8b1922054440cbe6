/* The dataflow or tile that a user asks a layer to have. */
#ifndef COMPILER_SCHEDULE_TILING_WISH_H
#define COMPILER_SCHEDULE_TILING_WISH_H

#include "compiler/kernels/product/product.h"
#include "compiler/tile/program.h"

extern const char *const DATAFLOW_NAMES[DATAFLOW_COUNT];

typedef struct {
    bool is_given;
    Dataflow dataflow;     /* DATAFLOW_COUNT for any */
    int64_t tile[PE_AXES]; /* zeros for any */
} Wish;

/* Each of `plans`, which may be NULL, is "NAME=DATAFLOW", "NAME=TILE" or "NAME=DATAFLOW:TILE".
 * Fails for one that is not, or that names no product among the program's calls. */
bool wishes_check(const char *const *plans, const TileProgram *program, GError **error);
/* The last of them that names one of the call's layers. */
Wish wish_for(const char *const *plans, const KernelCall *call);
bool wish_allows(const Wish *wish, Dataflow dataflow, const Block *block);

#endif
