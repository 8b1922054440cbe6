/* The fast engine's way to settle who has which bank. Priority is fixed, so nobody is delayed by
 * one who comes later in the order. Each can therefore book a whole stretch of cycles before the
 * next has its turn, at a cost for each request and none for each cycle. */
#ifndef SIM_BOOKINGS_H
#define SIM_BOOKINGS_H

#include "sim/routes.h"

enum { STRETCH_CYCLES = 1024 };

/* The banks that are taken in each cycle of a stretch. */
typedef struct {
    const GpnpuMachine *machine; /* with real banks */
    int64_t first_cycle, cycles;
    uint64_t taken[STRETCH_CYCLES];
} Bookings;

/* Requests for consecutive lines, spread evenly over some cycles. */
typedef struct {
    uint32_t address;
    int64_t lines, first_cycle, cycles;
} Sweep;

/* A stretch in which all is free, of so many cycles or of STRETCH_CYCLES if that is less. */
void bookings_open(Bookings *bookings, const GpnpuMachine *machine, int64_t first_cycle,
                   int64_t cycles);
/* A sweep is never delayed. */
void bookings_add_sweep(Bookings *bookings, Sweep sweep);
/* Takes each lane as far along its route as it gets within the stretch. */
void bookings_add_lanes(Bookings *bookings, const Transfer *transfer, const Route *routes,
                        LaneClock *lanes);

#endif
