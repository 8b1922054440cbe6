/* The requests that each lane makes for an array transfer. A program repeats few shapes of
 * transfer, so the fast engine cuts each into segments once, and keeps the lists. */
#ifndef SIM_ROUTES_H
#define SIM_ROUTES_H

#include "sim/state.h"

typedef struct {
    uint16_t bank;   /* counted on from that of the transfer's first byte */
    uint16_t cycles; /* that the lane takes for its pieces */
} Request;

/* A longer route is taken to repeat its first so many. */
enum { ROUTE_LISTED_REQUESTS = 1 << 13 };

typedef struct {
    int64_t count;
    const Request *requests;
} Route;

/* The same for transfers that have the same routes. */
uint32_t routes_hash(const Transfer *transfer);

/* A route for each row. They last until they are forgotten. The banks must be real. */
const Route *routes_of(Simulator *simulator, Transfer *transfer);
void routes_forget(Simulator *simulator);

#endif
