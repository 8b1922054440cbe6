/* The fast engine's way to settle who has which bank. Priority is fixed, so nobody is delayed by
 * one who comes later in the order. Each can therefore book a whole stretch of cycles before the
 * next has its turn, at a cost for each request and none for each cycle. */
#ifndef SIM_BOOKINGS_H
#define SIM_BOOKINGS_H

#include "sim/banks.h"
#include "sim/routes.h"

enum { STRETCH_CYCLES = 1024 };

/* The banks that are taken in each cycle of a stretch, from whose start all cycles here count. */
typedef struct {
    const GpnpuMachine *machine; /* with real banks */
    int64_t cycles;
    uint64_t taken[STRETCH_CYCLES];
} Bookings;

/* Requests for consecutive lines, spread evenly over some cycles. */
typedef struct {
    int64_t address, lines, first_cycle, cycles;
} Sweep;

enum { NO_BANK = -1 };

/* The lanes of an array transfer. */
typedef struct {
    const Route *routes;
    int32_t loads;      /* or else they store */
    int32_t first_bank; /* NO_BANK for a fill of LRM */
} Lanes;

void bookings_open(Bookings *bookings, const GpnpuMachine *machine, int64_t cycles);
/* A sweep is never delayed. */
void bookings_add_sweep(Bookings *bookings, Sweep sweep);
/* Takes each lane as far along its route as it gets within the stretch. */
void bookings_add_lanes(Bookings *bookings, const Lanes *lanes, LaneClock *clocks);

#endif
