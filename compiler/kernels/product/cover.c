/* Covers a grid of tiles with rounds.
 *
 * One transfer can deal out only a rectangle of tiles, and rectangles of one shape rarely cover a
 * grid without waste. So the grid may be cut into two zones, each with its own shape: 100 x 15
 * tiles take 25 rounds of 64 PEs with the best single shape, and 24, the least possible, with two.
 */
#include "compiler/kernels/product/product.h"

static int64_t zone_rounds(const Zone *zone) {
    return divide_up(zone->tiles[ROWS], zone->pes[ROWS]) *
           divide_up(zone->tiles[COLUMNS], zone->pes[COLUMNS]);
}

/* The next narrower width at which a rectangle of `pes` can be taller, or 0. */
static int64_t narrower(int64_t width, int64_t pes) {
    return pes / (pes / width + 1);
}

static Zone zone_with_width(Zone zone, int64_t width, int64_t pes) {
    zone.pes[COLUMNS] = width;
    zone.pes[ROWS] = MIN(zone.tiles[ROWS], pes / width);
    return zone;
}

/* Shrinks the rectangle as far as it can without more rounds, which shortens its transfers. */
static Zone evened(Zone zone) {
    for (int axis = 0; axis < IMAGE_AXES; axis++)
        zone.pes[axis] = divide_up(zone.tiles[axis], divide_up(zone.tiles[axis], zone.pes[axis]));
    return zone;
}

static Zone best_shape(Zone zone, int64_t pes) {
    int64_t widest = MIN(zone.tiles[COLUMNS], pes);
    Zone best = zone_with_width(zone, widest, pes);
    for (int64_t width = widest; width > 0; width = narrower(width, pes)) {
        Zone candidate = zone_with_width(zone, width, pes);
        if (zone_rounds(&candidate) < zone_rounds(&best))
            best = candidate;
    }
    return evened(best);
}

/* Leaves the tiles that do not fill a rectangle along `axis` to a second zone. */
static void try_two_zones(Cover *best, Zone main, int axis, int64_t pes) {
    Zone rest = main;
    rest.tiles[axis] = main.tiles[axis] % main.pes[axis];
    if (rest.tiles[axis] == 0)
        return;
    main.tiles[axis] -= rest.tiles[axis];
    rest.origin[axis] = main.tiles[axis];
    rest = best_shape(rest, pes);
    int64_t rounds = zone_rounds(&main) + zone_rounds(&rest);
    if (rounds < best->rounds)
        *best = (Cover){{main, rest}, rounds};
}

Cover cover_tiles(const int64_t tiles[IMAGE_AXES], int64_t pes) {
    const Zone all = {.tiles = {tiles[ROWS], tiles[COLUMNS]}};
    Cover best = {.zones = {best_shape(all, pes)}};
    best.rounds = zone_rounds(&best.zones[0]);
    int64_t least = divide_up(tiles[ROWS] * tiles[COLUMNS], pes);
    for (int64_t width = MIN(tiles[COLUMNS], pes); width > 0 && best.rounds > least;
         width = narrower(width, pes)) {
        for (int axis = 0; axis < IMAGE_AXES; axis++)
            try_two_zones(&best, zone_with_width(all, width, pes), axis, pes);
    }
    return best;
}
