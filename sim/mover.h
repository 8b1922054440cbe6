/* A DMA engine at work on one transfer, cycle by cycle. It keeps time, and moves no bytes.
 *
 * The runs are cut into segments at the lines of OCM. A segment needs its line's bank for one
 * cycle, and waits for the other side of the transfer in a small buffer. */
#ifndef SIM_MOVER_H
#define SIM_MOVER_H

#include "sim/banks.h"

typedef struct {
    uint64_t bank;       /* as a set of one; empty where it needs none */
    uint32_t address;    /* on the side that is not OCM */
    int bytes;           /* that have yet to pass that side */
    int64_t ready_cycle; /* from which it may leave the buffer */
} Segment;

/* Goes through the segments of the runs whose other side lies in [low, end). */
typedef struct {
    int64_t low, end;
    int64_t indices[DIMENSIONS];   /* of the next run */
    uint32_t ocm_address, address; /* of what is left of the present run */
    int bytes_left;
    Segment next; /* without bytes after the last */
} Cutter;

enum { LANE_SEGMENTS = 2 };

/* For a segment to pass between its bank and its PE. This is a part of the start. */
static inline int mover_buffer_cycles(const GpnpuMachine *machine) {
    return MIN(2, machine->array_dma_start_cycles);
}

typedef struct {
    Cutter cutter;
    Segment buffer[LANE_SEGMENTS]; /* the oldest first */
    int count;
    int piece_cycle; /* how far the present piece has come */
    Segment at_port; /* what a load lane was moving in its last cycle; may have no bytes */
} Lane;

typedef struct {
    const GpnpuMachine *machine;
    Transfer *transfer; /* NULL when it is idle */
    const Footprint *ocm, *other;
    bool needs_banks;
    int64_t cycle; /* since it began */

    /* An external engine. Its buffer holds what is between the two cutters. */
    Cutter at_link, at_banks;
    int buffered;
    Work work_done; /* on the segment at the link */

    /* An array engine. */
    uint32_t working_rows;
    Lane lanes[MAX_ROWS];
} Mover;

void mover_begin(Mover *mover, const GpnpuMachine *machine, Transfer *transfer);
bool mover_has_work(const Mover *mover);
void mover_cut_next(const Mover *mover, Cutter *cutter);

/* One cycle of each kind of engine. `loader` has had this cycle, and goes first in LRM; it may be
 * NULL. `share` is what the link does for the engine in this cycle. */
void mover_step_load(Mover *mover, Banks *banks);
void mover_step_store(Mover *mover, Banks *banks, const Mover *loader);
void mover_step_external(Mover *mover, Banks *banks, Work share);
/* Whether an external engine would use the link in this cycle. */
bool mover_wants_link(const Mover *mover);

#endif
