/* Covers a grid of tiles with iterations.
 *
 * One transfer can deal out only a rectangle of tiles, and rectangles of one shape rarely cover a
 * grid without waste. So the grid may be cut into two zones, each with its own shape: 100 x 15
 * tiles take 25 iterations of 64 PEs with the best single shape, and 24, the least possible, with
 * two. Pixels that whole tiles leave over are strips along two edges, with thinner tiles of their
 * own. */
#include "compiler/schedule/tiling/product.h"

#include "isa/integer.h"

int64_t zone_iterations(const Zone *zone) {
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

/* Shrinks the rectangle as far as it can without more iterations, which shortens its transfers. */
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
        if (zone_iterations(&candidate) < zone_iterations(&best))
            best = candidate;
    }
    return evened(best);
}

typedef struct {
    Zone zones[2]; /* the second may be empty */
    int64_t iterations;
} Split;

/* Leaves the tiles that do not fill a rectangle along `axis` to a second zone. */
static void try_two_zones(Split *best, Zone main, int axis, int64_t pes) {
    Zone rest = main;
    rest.tiles[axis] = main.tiles[axis] % main.pes[axis];
    if (rest.tiles[axis] == 0)
        return;
    main.tiles[axis] -= rest.tiles[axis];
    rest.origin[axis] += main.tiles[axis] * main.tile[axis];
    rest = best_shape(rest, pes);
    int64_t iterations = zone_iterations(&main) + zone_iterations(&rest);
    if (iterations < best->iterations)
        *best = (Split){{main, rest}, iterations};
}

static void cover_grid(Cover *cover, Zone all, int64_t pes) {
    Split best = {.zones = {best_shape(all, pes)}};
    best.iterations = zone_iterations(&best.zones[0]);
    int64_t least = divide_up(all.tiles[ROWS] * all.tiles[COLUMNS], pes);
    for (int64_t width = MIN(all.tiles[COLUMNS], pes); width > 0 && best.iterations > least;
         width = narrower(width, pes))
        for (int axis = 0; axis < IMAGE_AXES; axis++)
            try_two_zones(&best, zone_with_width(all, width, pes), axis, pes);
    for (int index = 0; index < 2 && best.zones[index].tiles[ROWS]; index++)
        cover->zones[cover->count++] = best.zones[index];
}

/* The strip is `length` pixels long, and its tiles no longer along it than the PEs need. */
static void cover_strip(Cover *cover, Zone strip, int along, int64_t length, int64_t pes) {
    strip.tile[along] = MIN(strip.tile[along], divide_up(length, pes));
    while (length % strip.tile[along])
        strip.tile[along]--;
    strip.tiles[along] = length / strip.tile[along];
    strip.tiles[1 - along] = 1;
    cover_grid(cover, strip, pes);
}

Cover cover_pixels(const int64_t pixels[IMAGE_AXES], const int64_t tile[IMAGE_AXES], int64_t pes) {
    Cover cover = {0};
    const Zone all = {.tile = {tile[ROWS], tile[COLUMNS]},
                      .tiles = {pixels[ROWS] / tile[ROWS], pixels[COLUMNS] / tile[COLUMNS]}};
    cover_grid(&cover, all, pes);
    for (int across = COLUMNS; across >= ROWS; across--) {
        Zone strip = all;
        strip.origin[across] = all.tiles[across] * tile[across];
        strip.tile[across] = pixels[across] % tile[across];
        int64_t length = across == ROWS ? pixels[COLUMNS] : all.tiles[ROWS] * tile[ROWS];
        if (strip.tile[across])
            cover_strip(&cover, strip, 1 - across, length, pes);
    }
    return cover;
}
