/* A stretch of cycles, as the list of those who ask for banks in it, in their order of priority.
 *
 * How far a transfer's lanes get depends on nothing but that list, and a program's loops and its
 * later runs make the same lists again and again. So the answer to each is kept, and banks are
 * booked only for a list that is new. That saves the detector a tenth of the host's time. */
#ifndef SIM_STRETCH_H
#define SIM_STRETCH_H

#include "sim/bookings.h"

typedef struct {
    Simulator *simulator;
    int64_t first_cycle, cycles;
    size_t booked_bytes; /* of the list */
    Bookings bookings;
} Stretch;

/* One in which all is free, of so many cycles or of STRETCH_CYCLES if that is less. A simulator has
 * one open at a time. */
void stretch_open(Stretch *stretch, Simulator *simulator, int64_t first_cycle, int64_t cycles);
void stretch_add_sweep(Stretch *stretch, Sweep sweep);
/* Takes each lane as far as it gets within the stretch, and returns their routes. */
const Route *stretch_add_transfer(Stretch *stretch, Transfer *transfer, LaneClock *lanes);

void stretches_free(Simulator *simulator);

#endif
