/* A team is PEs with consecutive numbers: an even part of a row of the array, or whole rows. */
#ifndef COMPILER_KERNELS_TEAM_H
#define COMPILER_KERNELS_TEAM_H

#include "compiler/codegen/values.h"

/* All ones in the last PE of each team, and 0 in the others. */
Value team_mask_of_last(Builder *builder, int team_pes);
/* Gives every PE its whole team's words, combined by an operation that `identity` does not change.
 */
Value team_combine(Builder *builder, int team_pes, IsaOpcode opcode, int32_t identity, Value own);

#endif
