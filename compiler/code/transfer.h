/* Strided copies of any rank, reduced to the four dimensions that a DMA engine has. */
#ifndef COMPILER_CODE_TRANSFER_H
#define COMPILER_CODE_TRANSFER_H

#include "compiler/code/builder.h"

enum { TRANSFER_MAX_AXES = GPNPU_MAX_RANK + 6 };

/* The near side is the one closer to the PEs: LRM for array DMA (where a stride that is a multiple
 * of ISA_LRM_PE_STRIDE steps from PE to PE), and OCM for external DMA. */
typedef struct {
    int64_t count, near_stride, far_stride;
} TransferAxis;

typedef struct {
    IsaEngine engine;
    int near_base, far_base; /* x registers that are added to the addresses; 0 for none */
    int64_t near, far;
    int64_t bytes; /* of the contiguous run; one element is enough, as axes are merged into it */
    int rank;
    TransferAxis axes[TRANSFER_MAX_AXES]; /* in any order */
    bool fill;
    uint32_t pattern;
} Transfer;

typedef struct {
    int64_t cycles; /* for which the engine is busy */
    int64_t queued; /* hardware transfers; beyond the queue's depth they hold up the pipeline */
} TransferCost;

void transfer_add_axis(Transfer *transfer, int64_t count, int64_t near_stride, int64_t far_stride);
TransferCost transfer_cost(const GpnpuMachine *machine, const Transfer *transfer);

/* Deals a fill on the store engine out over the lanes, as evenly as its shape allows. */
void transfer_spread_fill(const GpnpuMachine *machine, Transfer *fill);

/* Starts the transfer and returns how many hardware transfers that took. It sets every field that
 * it needs; those that are set already, or never change in a loop, are dropped or hoisted later. */
int64_t builder_transfer(Builder *builder, const Transfer *transfer);

#endif
