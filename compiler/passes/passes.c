/* The order of the graph passes.
 *
 * The fusions come in the order of a Product's steps. Siblings merge once their biases are in, and
 * before the squares, whose two halves may come from two matmuls. */
#include "compiler/passes/passes.h"

const GraphPass graph_passes[] = {
    {"canonicalise", "fold constants, merge equal nodes, and spell each thing one way", true,
     pass_canonicalise},
    {"masks", "take vast constants out of the tensors that they mask", true, pass_masks},
    {"whole-products", "leave products of large whole numbers to the ALU, which is exact", true,
     pass_whole_products},
    {"frames", "turn framing convolutions and gathers into a matmul of a view", true, pass_frames},
    {"reroll", "roll an unrolled LSTM up into one recurrent node", false, pass_reroll},
    {"simplify", "remove slices of concats, pads of pads and other detours", false, pass_simplify},
    {"layout", "sink transposes and reshapes until they cancel", false, pass_layout},
    {"trim", "drop the rows, columns and pixels that nothing reads", false, pass_trim},
    {"linear", "fold chains of linear stages into one matrix", false, pass_linear},
    {"split-long", "split reductions, dot products and sequences that are too long to tile", true,
     pass_split_long},
    {"fuse-bias", "fold constant terms and factors into the product before them", false,
     pass_fuse_bias},
    {"siblings", "merge the matmuls of one input", false, pass_siblings},
    {"fuse-squares", "fuse a sum of squared channels into its product", false, pass_fuse_squares},
    {"fuse-max", "fuse a maximum of channels into its product", false, pass_fuse_max},
    {"fuse-pool", "fuse a max pool into its convolution", false, pass_fuse_pool},
    {"fuse-norm", "fuse a batch norm behind a fused maximum or pool", false, pass_fuse_norm},
    {"fuse-activation", "fuse a ReLU or clip into its product", false, pass_fuse_activation},
    {"symmetry", "halve a matmul whose rows are even or odd about a centre", false, pass_symmetry},
};

const int graph_pass_count = G_N_ELEMENTS(graph_passes);
