/* Which kernel computes which nodes. */
#include "compiler/schedule/tiling/kernels.h"

#include "compiler/graph/feeds.h"

KernelCall *call_of_nodes(const Arithmetic *arithmetic, Node *const *nodes, int count) {
    switch (nodes[0]->operation) {
    case OP_CONV:
    case OP_MATMUL: return product_call(arithmetic, nodes, count);
    case OP_GATHER: return gather_call(arithmetic, nodes[0]);
    case OP_RECURRENT: return recurrent_call(arithmetic, nodes[0]);
    case OP_SUPPRESS: return suppress_call(arithmetic, nodes[0]);
    case OP_CUSTOM: return custom_call(arithmetic, nodes[0]);
    default:
        return (nodes[count - 1]->operation == OP_REDUCE ? reduce_call : map_call)(arithmetic,
                                                                                   nodes, count);
    }
}

KernelCall *call_of_kernel(const Arithmetic *arithmetic, const char *kernel, Node *const *nodes,
                           int count) {
    if (g_str_equal(kernel, "cache") && cache_of(nodes[0]).rows)
        return cache_call(arithmetic, nodes[0]);
    if (g_str_equal(kernel, "bytes") || g_str_equal(kernel, "halves"))
        return CLAMP(nodes[0]->shape.rank, 1, GPNPU_MAX_RANK - 1) == nodes[0]->shape.rank
                   ? digits_call(nodes[0], g_str_equal(kernel, "bytes") ? 4 : 2)
                   : NULL;
    if (g_str_equal(kernel, "rows"))
        return rows_call(arithmetic, nodes, count);
    return g_str_equal(kernel, "copy") ? copy_call(nodes[0])
                                       : call_of_nodes(arithmetic, nodes, count);
}
