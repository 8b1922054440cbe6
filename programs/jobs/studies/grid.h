/* The points of a sweep: every combination of its axes' values, the last axis changing fastest. */
#ifndef GPNPU_JOBS_GRID_H
#define GPNPU_JOBS_GRID_H

#include <gpnpu/jobs.h>

typedef struct Grid Grid;

/* `sweep` must outlive the grid. */
Grid *grid_new(const GpnpuSweep *sweep, GError **error);
void grid_free(Grid *grid);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Grid, grid_free)

int64_t grid_size(const Grid *grid);
void grid_fingerprint(const Grid *grid, GChecksum *fingerprint);

/* Its strings are the grid's. */
typedef struct {
    GPtrArray *keys, *values; /* one of each for each axis */
    GpnpuMachine machine;
    GpnpuCompileOptions options;
    GPtrArray *enabled_passes, *disabled_passes; /* behind `options` */
    int64_t quantisation;                        /* the same for points that can share one */
} GridPoint;

/* Fails where the machine is not a possible one. `point` must be cleared either way. */
bool grid_point(const Grid *grid, int64_t position, GridPoint *point, GError **error);
void grid_point_clear(GridPoint *point);

#endif
