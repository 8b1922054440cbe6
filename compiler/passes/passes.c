/* The order of the graph passes.
 *
 * The fusions come in the order of a Product's steps. Siblings merge once their biases are in, and
 * before the squares, whose two halves may come from two matmuls. */
#include "compiler/passes/passes.h"

const GraphPass graph_passes[] = {
    {"canonicalise", "fold constants, merge equal nodes, and spell each thing one way",
     PASS_REQUIRED, pass_canonicalise},
    {"masks", "take vast constants out of the tensors that they mask", PASS_REQUIRED, pass_masks},
    {"whole-products", "leave products of large whole numbers to the ALU, which is exact",
     PASS_REQUIRED, pass_whole_products},
    {"frames", "turn framing convolutions and gathers into a matmul of a view", PASS_REQUIRED,
     pass_frames},
    {"reroll", "roll an unrolled LSTM up into one recurrent node", PASS_OPTIMISES, pass_reroll},
    {"bundle", "run small, independent recurrent layers as one", PASS_OPTIMISES, pass_bundle},
    {"simplify", "remove slices of concats, pads of pads and other detours", PASS_OPTIMISES,
     pass_simplify},
    {"operands", "neither scale nor repeat the larger tensor of a matmul", PASS_OPTIMISES,
     pass_operands},
    {"layout", "sink transposes and reshapes until they cancel", PASS_OPTIMISES, pass_layout},
    {"trim", "drop the rows, columns and pixels that nothing reads", PASS_OPTIMISES, pass_trim},
    {"linear", "fold chains of linear stages into one matrix", PASS_OPTIMISES, pass_linear},
    {"split-long", "split reductions, dot products and sequences that are too long to tile",
     PASS_REQUIRED, pass_split_long},
    {"fuse-bias", "fold constant terms and factors into the product before them", PASS_OPTIMISES,
     pass_fuse_bias},
    {"siblings", "merge the matmuls of one input", PASS_OPTIMISES, pass_siblings},
    {"fuse-squares", "fuse a sum of squared channels into its product", PASS_OPTIMISES,
     pass_fuse_squares},
    {"fuse-max", "fuse a maximum of channels into its product", PASS_OPTIMISES, pass_fuse_max},
    {"fuse-pool", "fuse a max pool into its convolution", PASS_OPTIMISES, pass_fuse_pool},
    {"fuse-norm", "fuse a batch norm behind a fused maximum or pool", PASS_OPTIMISES,
     pass_fuse_norm},
    {"fuse-activation", "fuse a ReLU or clip into its product", PASS_OPTIMISES,
     pass_fuse_activation},
    {"prune", "remove channels that are constant or that no weight reads", PASS_OPTIMISES,
     pass_prune},
    {"separable", "reduce overlapping windows one axis at a time", PASS_OPTIMISES, pass_separable},
    {"two-stage", "factor a power spectrum's DFT into short stages", PASS_OPTIMISES_WIDE,
     pass_two_stage},
    {"symmetry", "halve a matmul whose rows are even or odd about a centre", PASS_OPTIMISES,
     pass_symmetry},
};

const int graph_pass_count = G_N_ELEMENTS(graph_passes);
