/* How the operands of a kernel call that are in external memory get to and from OCM, and how a call
 * is cut into pieces for which OCM has room. */
#ifndef COMPILER_SCHEDULE_STAGE_H
#define COMPILER_SCHEDULE_STAGE_H

#include "compiler/schedule/passes.h"

/* The copy in OCM of one operand. */
typedef struct {
    Transfer transfer; /* of 0 bytes where it needs none, or shares another's */
    int64_t far;       /* in the operand's own buffer */
    int64_t bytes;
    int owner; /* the operand whose copy it uses; or -1 where it is not staged */
    View view; /* of the operand, in that */
} Staged;

typedef struct {
    Staged operands[CALL_MAX_INPUTS + 1];
    int64_t bytes;
    int64_t read_cycles, write_cycles;
} Staging;

Staging staging_of(const TileProgram *program, const KernelCall *call);
/* Whether the call is a copy that an external engine had best make by itself, and if so which. */
bool staging_is_direct(const TileProgram *program, const KernelCall *call, Transfer *transfer);

typedef struct {
    GpnpuShape shape; /* of the largest piece */
    int64_t bytes;    /* of OCM that it needs, about */
    double link_cycles;
} Cut;

/* The cut with the least traffic whose pieces fit `room_bytes`, two at once if they can. Where not
 * even the smallest fits, it is that. */
Cut cut_choose(const TileProgram *program, const KernelCall *call, int64_t room_bytes);
/* Halves the axis that adds the least traffic. False where there is none left. */
bool cut_shrink(const TileProgram *program, const KernelCall *call, Cut *cut);
/* An array of Box, as evenly sized as can be. Those that share constants come together. */
GArray *cut_boxes(const KernelCall *call, const Cut *cut);

#endif
