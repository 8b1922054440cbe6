/* A decoder's cache stays in external memory. Its readers get a tensor of zeros, over which the
 * rows that exist so far are read. */
#include "compiler/kernels/cache.h"
#include "compiler/graph/feeds.h"
#include "compiler/schedule/tiling/kernels.h"
#include "compiler/schedule/tiling/tiler.h"

static void fill_with_zeros(Tiler *tiler, const Operand *output) {
    const GpnpuFormat *format = &output->node->format;
    Transfer fill = {.engine = ISA_ENGINE_STORE,
                     .fill = true,
                     .pattern = fill_pattern(format->type, gpnpu_format_encode(format, 0)),
                     .bytes = output->shape.extents[1] * operand_element_bytes(output)};
    transfer_add_axis(&fill, output->shape.extents[0], 0, output->view.strides[0]);
    transfer_spread_fill(tiler->machine, &fill);
    tiler_copy(tiler, fill, (Place){0}, place_of(output));
}

static void tile_cache(Tiler *tiler, const KernelCall *call) {
    fill_with_zeros(tiler, &call->output);
    Place arguments[CACHE_POSITION + 2];
    for (int index = 0; index <= call->input_count; index++)
        arguments[index] = place_of(call_operand(call, index));
    g_autoptr(Builder) builder = builder_new(tiler->machine, "cache");
    cache_write_copies(builder, call);
    tiler_call(tiler, tiler_body(tiler, builder), arguments);
}

KernelCall *cache_call(const Arithmetic *arithmetic, const Node *node) {
    static const Kernel kernel = {"cache", tile_cache, NULL, NULL};
    const Cache cache = cache_of(node);
    KernelCall *call = call_new(arithmetic, &kernel, &node, 1, node);
    call_add_input(call, cache.rows, 2)->stays_external = true;
    Operand *row = call_add_input(call, cache.row, 0);
    row->follows[1] = 1;
    row->contiguous_rows = call->output.contiguous_rows = true;
    call_add_input(call, cache.position, 0);
    return call;
}
