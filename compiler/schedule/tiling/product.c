/* The product kernel as the passes see it: which operands it reads and how it may be cut. A call is
 * then read into the one form that plans are made for. */
#include "compiler/schedule/tiling/product.h"

#include "compiler/graph/useful.h"

#include <inttypes.h>

enum { CONV_CHANNELS = 3, MATMUL_CHANNELS = 2 };

/* `of_group` is how many of the operand's channels a group has. */
static Tensor tensor_of(const Operand *operand, int64_t of_group) {
    const int64_t *strides = operand->view.strides;
    Tensor tensor = {.start = reference_to(operand->buffer, operand->view.offset)};
    if (operand->shape.rank == MATMUL_CHANNELS + 1) {
        tensor.pitches = (Pitches){{0, strides[1], strides[0], strides[2]}};
    } else {
        tensor.image_bytes = strides[0];
        tensor.pitches = (Pitches){{strides[1], strides[2], strides[3] * of_group, strides[3]}};
    }
    return tensor;
}

static void narrow_layer(Layer *layer, const Box *box) {
    bool conv = layer->node->operation == OP_CONV;
    int channels = conv ? CONV_CHANNELS : MATMUL_CHANNELS, groups = conv ? CONV_CHANNELS : 0;
    if ((!conv || layer->groups > 1) && groups < box->shape.rank) {
        layer->groups = box->shape.extents[groups];
        layer->first_group = box->origin[groups];
    }
    if ((!conv || layer->node->product.groups == 1) && channels < box->shape.rank) {
        layer->channels = box->shape.extents[channels];
        layer->first_channel = box->origin[channels];
    }
}

static Tensor weights_of(const Layer *layer, const Operand *weights) {
    Tensor tensor = {.start = reference_to(weights->buffer, weights->view.offset)};
    int64_t *pitches = tensor.pitches.bytes;
    if (layer->node->operation == OP_MATMUL) {
        pitches[GROUPS] = weights->view.strides[0];
        pitches[CHANNELS] = weights->view.strides[1];
        return tensor;
    }
    /* A conv is given all the weights, whichever channels it makes. */
    pitches[CHANNELS] = node_weight_columns(layer->node) * operand_element_bytes(weights);
    pitches[GROUPS] = layer->all_channels * pitches[CHANNELS];
    tensor.start.offset += layer_row(layer, 0, 0, 0) * pitches[CHANNELS];
    return tensor;
}

static bool is_pointwise_along(const Layer *layer, int axis) {
    return layer->taps[axis] == 1 && layer->pool[axis] == 1;
}

/* Lists the tensors that lie along the output's pixels, and returns how many. */
static int list_outputs(Problem *problem, Tensor **tensors) {
    int count = 0;
    tensors[count++] = &problem->output;
    for (int layer = 0; layer < problem->layer_count; layer++)
        for (int side = 0; side < problem->layers[layer].side_count; side++)
            tensors[count++] = &problem->sides[layer][side];
    return count;
}

/* Fewer, longer axes fill the array better. */
static void merge_pixel_axes(Problem *problem) {
    Layer *layer = &problem->layers[0];
    if (!is_pointwise_along(layer, ROWS) || problem->call->takes || problem->call->keeps)
        return;
    Tensor *outputs[CALL_MAX_INPUTS + 1];
    const int count = list_outputs(problem, outputs);
    int64_t *pixels = problem->pixels, *input = problem->input.pitches.bytes;
    bool runs_on = is_pointwise_along(layer, COLUMNS) &&
                   input[ROWS] * layer->stride[ROWS] ==
                       input[COLUMNS] * layer->stride[COLUMNS] * pixels[COLUMNS];
    for (int index = 0; index < count; index++)
        runs_on &= outputs[index]->pitches.bytes[ROWS] ==
                   outputs[index]->pitches.bytes[COLUMNS] * pixels[COLUMNS];
    /* An image that fits the array as it is keeps more DMA lanes busy that way. */
    if (runs_on &&
        (pixels[ROWS] > problem->machine->pe_rows || pixels[COLUMNS] > problem->machine->pe_cols)) {
        pixels[COLUMNS] *= pixels[ROWS];
        pixels[ROWS] = 1;
    }
    if (pixels[ROWS] > 1)
        return;
    pixels[ROWS] = problem->images;
    problem->images = layer->stride[ROWS] = 1;
    input[ROWS] = problem->input.image_bytes;
    for (int index = 0; index < count; index++)
        outputs[index]->pitches.bytes[ROWS] = outputs[index]->image_bytes;
}

/* The tables of all epilogues together may take half of the LRM. */
static void choose_recipes(Problem *problem, int64_t lrm_bytes) {
    int64_t spare_bytes = lrm_bytes / 2;
    int64_t pixels = problem->images * problem->pixels[ROWS] * problem->pixels[COLUMNS];
    for (Layer *layer = problem->layers; layer < problem->layers + problem->layer_count; layer++) {
        int64_t each =
            pixels * layer->groups * layer->channels / gpnpu_machine_pes(problem->machine);
        layer->epilogue = recipe_choose(layer->epilogue.elementwise, problem->tuning & TUNE_TABLES,
                                        each, spare_bytes);
        spare_bytes -= tables_bytes(&layer->epilogue.tables);
    }
}

/* With few pixels, loading the weights takes longest, and zeros between them would double that. A
 * whole dot product must fit the LRM beside its patch. */
int product_planes(const Node *node, const GpnpuMachine *machine, unsigned tuning) {
    enum { MOST_PIXELS = 8, LEAST_CHANNELS = 64, LEAST_DEPTH = 32 };
    if (!node_is_product(node) || !node->weights.values || !(tuning & TUNE_SPREAD) ||
        node->inputs[0]->format.type != GPNPU_I32)
        return 0;
    const GpnpuShape *weights = &node->inputs[1]->shape;
    int64_t channels = node->shape.extents[node->shape.rank - 1];
    bool pays = node_weight_rows(node) == channels && node->product.groups == 1 &&
                channels >= LEAST_CHANNELS && node_elements(node) <= MOST_PIXELS * channels &&
                node->product.pool[ROWS] * node->product.pool[COLUMNS] == 1 &&
                weights->extents[weights->rank - 1] >= LEAST_DEPTH &&
                2 * node_weight_columns(node) * WORD_BYTES <= machine->lrm_size;
    return pays ? WORD_BYTES / gpnpu_type_bytes(node->weights.type) : 0;
}

Problem problem_of(const Tiler *tiler, const KernelCall *call) {
    const Chain *chain = call->details;
    Problem problem = {tiler->machine, tiler->tuning, call, chain->count, .images = 1};
    g_assert(chain->count > 0);
    const Operand *side = &call->inputs[chain->layers[0].constant ? 1 : 2];
    for (int index = 0; index < chain->count; index++) {
        Layer *layer = &problem.layers[index];
        *layer = chain->layers[index];
        layer->has_planes = product_planes(layer->node, tiler->machine, tiler->tuning) > 0;
        narrow_layer(layer, &call->box);
        layer->may_pack = tiler->tuning & TUNE_PACK_WEIGHTS;
        layer_find_bands(layer, tiler->tuning & TUNE_SKIP_ZEROS);
        for (int which = 0; which < layer->side_count; which++)
            problem.sides[index][which] = tensor_of(side++, layer->all_channels);
    }
    const Layer *first = &problem.layers[0];
    const int64_t *extents = call->box.shape.extents;
    bool conv = first->node->operation == OP_CONV;
    problem.images = conv ? extents[0] : 1;
    problem.pixels[ROWS] = conv ? extents[1] : 1;
    problem.pixels[COLUMNS] = extents[conv ? 2 : 1];
    problem.input = tensor_of(&call->inputs[0], first->depth);
    problem.output = tensor_of(&call->output, chain->layers[chain->count - 1].all_channels);
    if (!first->constant)
        problem.weights = weights_of(first, &call->inputs[1]);
    problem.wish = wish_for(tiler->schedule->options.plans, call);
    merge_pixel_axes(&problem);
    choose_recipes(&problem, tiler->lrm_bytes);
    return problem;
}

static void add_key(GArray *key, const void *numbers, size_t bytes) {
    g_array_append_vals(key, numbers, (guint)(bytes / sizeof(int64_t)));
}

static GArray *key_of(const Problem *problem) {
    static const Distribution none;
    const KernelCall *call = problem->call;
    GArray *key = g_array_new(FALSE, FALSE, sizeof(int64_t));
    const Layer *first = &problem->layers[0];
    const int64_t numbers[] = {(intptr_t)first->node,
                               (intptr_t)call_node(call, call->nodes->len - 1), first->banded_depth,
                               call->stores};
    add_key(key, numbers, sizeof numbers);
    add_key(key, call->box.shape.extents, (size_t)call->box.shape.rank * sizeof(int64_t));
    for (int index = 0; index <= call->input_count; index++) {
        const Operand *operand = call_operand(call, index);
        add_key(key, operand->view.strides, (size_t)operand->shape.rank * sizeof(int64_t));
    }
    add_key(key, call->takes ? &call->takes->distribution : &none, sizeof none);
    add_key(key, call->keeps ? &call->keeps->distribution : &none, sizeof none);
    return key;
}

static PlanWords describe_plan(const void *given) {
    const Plan *plan = given;
    const int64_t *extents = plan->block.extents, *pes = plan->cover.zones[0].pes;
    return plan_words(DATAFLOW_NAMES[plan->dataflow],
                      "%" PRId64 "x%" PRId64 "x%" PRId64 " on %" PRId64 "x%" PRId64 "x%" PRId64
                      " PEs",
                      extents[ROWS], extents[COLUMNS], extents[GROUPS] * extents[CHANNELS],
                      pes[ROWS], pes[COLUMNS], plan->unit_pes);
}

static const Planner PLANNER = {sizeof(Plan), product_propose, product_write, describe_plan};

/* Channels keep to their own bands only where a block has them all. So a sparse layer that
 * overflows the LRM may be faster as two halves. */
static bool is_faster_in_halves(const Tiler *tiler, const Problem *problem, const Plan *plan,
                                KernelCall halves[2]) {
    const Layer *layer = &problem->layers[0];
    const KernelCall *call = problem->call;
    if (!layer_is_sparse(layer) || plan->block.extents[CHANNELS] == layer->channels ||
        problem->layer_count > 1 || call->takes || call->keeps ||
        call->box.shape.rank < call->output.shape.rank)
        return false;
    for (int half = 0; half < 2; half++) {
        Box box = call->box;
        box_take_part(&box, box.shape.rank - 1, half, 2);
        halves[half] = call_narrow(call, &box);
    }
    return 2 * call_cost(tiler->schedule, &halves[0], tiler->region, NULL) <
           tiler_cost(tiler, &PLANNER, problem, plan);
}

static void tile_product(Tiler *tiler, const KernelCall *call) {
    Problem problem = problem_of(tiler, call);
    g_autoptr(GArray) key = key_of(&problem);
    const PlanWords earlier = tiler->plan;
    const Plan *plan = tiler_choose(tiler, &PLANNER, &problem, (int64_t *)key->data, key->len);
    g_autofree KernelCall *halves = g_new(KernelCall, 2);
    const int64_t lrm_bytes = tiler->lrm_bytes;
    if (!plan) {
        tiler_fail(tiler, "no tiling%s fits an LRM of %d bytes",
                   problem.wish.is_given ? " that is as --plan asks" : "",
                   tiler->machine->lrm_size);
    } else if (is_faster_in_halves(tiler, &problem, plan, halves)) {
        tiler->plan = earlier;
        tile_product(tiler, &halves[0]);
        tiler->lrm_bytes = lrm_bytes;
        tile_product(tiler, &halves[1]);
    } else {
        product_write(tiler, &problem, plan);
    }
}

static Work product_work(const KernelCall *call) {
    const Chain *chain = call->details;
    Work work = {0};
    for (const Layer *layer = chain->layers; layer < chain->layers + chain->count; layer++) {
        int64_t macs = node_useful_macs(layer->node);
        work.useful_macs += macs;
        work.products +=
            macs * layer->input_bytes * gpnpu_type_bytes(layer->requantising.weight_type);
        /* Each sum but one is combined with another, and the last is requantised. */
        const Elementwise *epilogue = layer->epilogue.elementwise;
        work.alu_operations +=
            node_elements(layer->node) * (layer_positions(layer) * layer->requantising.members +
                                          (epilogue ? elementwise_least_cycles(epilogue) : 0));
    }
    return work;
}

static void chain_free(void *details) {
    Chain *chain = details;
    for (Layer *layer = chain->layers; layer < chain->layers + chain->count; layer++) {
        elementwise_free((Elementwise *)layer->epilogue.elementwise);
        layer_release(layer);
    }
    g_free(chain);
}

static void add_conv_input(KernelCall *call, const Node *node) {
    const Product *product = &node->product;
    Operand *image = call_add_input(call, node->inputs[0], CONV_CHANNELS);
    for (int axis = 0; axis < IMAGE_AXES; axis++) {
        image->step[1 + axis] = product->stride[axis] * product->pool[axis];
        /* Pixels that a stride or pool leaves over are never read. */
        int64_t last = node->shape.extents[1 + axis] * product->pool[axis] - 1;
        int64_t taps = node->inputs[1]->shape.extents[1 + axis];
        image->shape.extents[1 + axis] =
            last * product->stride[axis] + (taps - 1) * product->dilation[axis] + 1;
    }
    if (product->groups > 1) {
        call->box.shape.extents[CONV_CHANNELS] = product->groups;
        image->follows[CONV_CHANNELS] = CONV_CHANNELS;
        image->step[CONV_CHANNELS] = image->shape.extents[CONV_CHANNELS] / product->groups;
        call->output.step[CONV_CHANNELS] = node->shape.extents[CONV_CHANNELS] / product->groups;
    }
    if (!node->weights.values)
        call_add_input(call, node->inputs[1], 0)->dense = true;
}

static void add_matmul_inputs(KernelCall *call, const Node *node) {
    call_add_input(call, node->inputs[0], MATMUL_CHANNELS);
    if (node->weights.values)
        return;
    Operand *weights = call_add_input(call, node->inputs[1], 1);
    weights->follows[1] = MATMUL_CHANNELS;
    weights->contiguous_rows = true;
}

/* Whether `leaf` is the product's result, under whatever only renames or rearranges it. */
static bool stems_from(const Node *leaf, const Node *product) {
    while (leaf != product && leaf->input_count == 1)
        leaf = leaf->inputs[0];
    return leaf == product;
}

static void add_epilogue(KernelCall *call, Layer *layer, Node *const *nodes, int count) {
    layer->epilogue.elementwise = elementwise_new(call->arithmetic, nodes, count);
    const Expression *expression = elementwise_expression(layer->epilogue.elementwise);
    layer->side_count = expression->leaf_count - 1;
    for (int leaf = 0; leaf < expression->leaf_count; leaf++) {
        if (stems_from(expression->leaves[leaf], layer->node)) {
            layer->own_leaf = leaf;
            continue;
        }
        Operand *side = call_add_input(call, expression->leaves[leaf], 0);
        *side = call->output;
        side->node = expression->leaves[leaf];
        side->shape = layer->node->shape;
    }
}

static const Node *last_product(Node *const *nodes, int count) {
    while (!node_is_product(nodes[count - 1]))
        count--;
    return nodes[count - 1];
}

KernelCall *product_call(const Arithmetic *arithmetic, Node *const *nodes, int count) {
    static const Kernel conv = {"conv", tile_product, product_work, chain_free};
    static const Kernel matmul = {"matmul", tile_product, product_work, chain_free};
    const Node *first = nodes[0];
    KernelCall *call = call_new(arithmetic, first->operation == OP_CONV ? &conv : &matmul,
                                (const Node *const *)nodes, count, last_product(nodes, count));
    (first->operation == OP_CONV ? add_conv_input : add_matmul_inputs)(call, first);
    call->output.node = nodes[count - 1];
    Chain *chain = call->details = g_new0(Chain, 1);
    for (int start = 0, end = 1; start < count; start = end++) {
        while (end < count && !node_is_product(nodes[end]))
            end++;
        Layer *layer = &chain->layers[chain->count++];
        *layer = layer_new(arithmetic, nodes[start]);
        if (end > start + 1)
            add_epilogue(call, layer, &nodes[start + 1], end - start - 1);
        if (layer->constant)
            call->constant_bytes += node_weight_rows(layer->node) *
                                    (node_weight_columns(layer->node) *
                                         gpnpu_type_bytes(layer->requantising.weight_type) +
                                     (int64_t)sizeof(IsaRequantiser));
    }
    if (first->weights.values)
        call->constant_axes =
            first->operation == OP_CONV ? 1U << CONV_CHANNELS : 1U << 0 | 1U << MATMUL_CHANNELS;
    /* In a chain, a PE needs all the channels of its pixels. */
    call->box.shape.rank -= chain->count > 1;
    return call;
}
