/* The shifts that bring each PE the pixels around its own. Columns go first, so that the rows which
 * follow take the corners along. */
#include "compiler/schedule/tiling/product.h"

Reference image_interior(Buffer *image) {
    const Distribution *over = &image->distribution;
    return reference_to(image, over->before[ROWS] * over->pitch_bytes[ROWS] +
                                   over->before[COLUMNS] * over->pitch_bytes[COLUMNS]);
}

static void shift_edge(Tiler *tiler, Buffer *image, int axis, bool is_after) {
    static const IsaOpcode directions[IMAGE_AXES][2] = {{ISA_VNORTH, ISA_VSOUTH},
                                                        {ISA_VWEST, ISA_VEAST}};
    const Distribution *over = &image->distribution;
    const int64_t pitch = over->pitch_bytes[axis], own = over->share[axis];
    const int64_t width = is_after ? over->after[axis] : over->before[axis];
    Shift shift = {.direction = directions[axis][is_after],
                   .pes = over->pes[axis],
                   .pattern = over->padding,
                   .run_bytes = width * pitch,
                   .count = axis == ROWS ? 1 : over->share[ROWS],
                   .pitch_bytes = over->pitch_bytes[ROWS],
                   .distance_bytes = is_after ? own * pitch : -own * pitch};
    Reference source = image_interior(image);
    source.offset -= axis == ROWS ? over->before[COLUMNS] * over->pitch_bytes[COLUMNS] : 0;
    source.offset += is_after ? 0 : (own - width) * pitch;
    if (width > 0)
        tiler_shift(tiler, &shift, source);
}

void tiler_shift_halo(Tiler *tiler, Buffer *image) {
    for (int axis = COLUMNS; axis >= ROWS; axis--) {
        shift_edge(tiler, image, axis, false);
        shift_edge(tiler, image, axis, true);
    }
}
