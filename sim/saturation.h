/* Counts the values that a program's watched instructions clamp, and says what that costs.
 *
 * Every PE computes, but not every result is wanted: idle PEs work on stale bytes, and a kernel may
 * compute the edge of a tile twice. So what an instruction clamps is only pending at first. The
 * array DMA store that takes the results away settles it: the PEs that it reads count, and an
 * element that it stores a second time does not. */
#ifndef SIM_SATURATION_H
#define SIM_SATURATION_H

#include "isa/port.h"
#include "sim/state.h"

/* One watch on one instruction. */
typedef struct Site {
    const GpnpuWatch *watch;
    uint32_t result_address;
    int32_t quiet_low, quiet_high;   /* no result from the one to the other has been clamped */
    uint64_t lanes[MAX_PES / LANES]; /* by tile: those that may be at work */
    struct Site *next;
} Site;

/* What an instruction has to do with watches. */
typedef struct Watched {
    Site *sites;
    bool writes_result; /* it is at some site's result_address */
    Outcome (*execute)(Core *core, const Operation *operation); /* what it does besides that */
} Watched;

/* Of one execution in one tile. A requantiser is at `stream`, or else in four rows from `b` on. A
 * lookup's indices are `a`. */
typedef struct {
    const IsaInstruction *instruction;
    int tile;
    const Row *a, *b;
    const uint8_t *stream;
} Operands;

typedef struct Saturation Saturation;

Saturation *saturation_new(const GpnpuProgram *program, int core_count);
void saturation_free(Saturation *saturation);
void saturation_reset(Simulator *simulator);
Clipping *saturation_of_input(Simulator *simulator, int index);
void saturation_report(const Simulator *simulator, GpnpuRun *run);

/* NULL for most addresses. */
Watched *saturation_watched(const Simulator *simulator, uint32_t address);
/* In array.c: has a newly decoded operation tell of itself, if `watched` is not NULL. */
void array_watch(Operation *operation, Watched *watched);

/* Works out exactly what happened in `lanes`. */
void saturation_examine(const Core *core, const Site *site, const Operands *operands,
                        uint64_t lanes);
/* The instruction at `address` has put a result at `offset` in LRM. */
void saturation_place(const Core *core, uint32_t address, int offset);
/* Hears of every transfer that is queued. */
void saturation_settle(const Core *core, const Transfer *transfer);

#endif
