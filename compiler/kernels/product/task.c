/* The product kernel as the scheduler sees it: which operands it reads, and how it may be cut. */
#include "compiler/graph/view.h"
#include "compiler/kernels/product/product.h"

static void product_emit(Builder *builder, const Task *piece) {
    Problem problem = problem_of(builder->machine, builder->tuning, piece);
    Plan plan;
    if (!plan_best(&problem, &plan)) {
        builder_fail(builder, "no tiling fits an LRM of %d bytes", builder->machine->lrm_size);
        return;
    }
    emit_pipeline(builder, &problem, &plan);
    builder->predicted_cycles += plan.cycles;
}

static Work product_work(const Task *task) {
    GpnpuMachine any = gpnpu_machine_default();
    Problem problem = problem_of(&any, TUNE_ALL, task);
    int64_t pixels = problem.images * problem.pixels[ROWS] * problem.pixels[COLUMNS];
    Work work = {0};
    for (int index = 0; index < problem.layer_count; index++) {
        const Layer *layer = &problem.layers[index];
        int64_t pool = layer_positions(layer);
        int64_t macs =
            pixels * pool * layer->taps[ROWS] * layer->taps[COLUMNS] * layer->banded_depth;
        work.useful_macs += macs;
        work.products += macs * layer->input_bytes * gpnpu_type_bytes(layer->epilogue.weight_type);
        /* Each sum but one is combined with another, and the last is requantised. */
        work.alu_operations +=
            pixels * layer->groups * layer->channels * pool * layer->epilogue.members;
    }
    return work;
}

static const Kernel conv_kernel = {.name = "conv", .emit = product_emit, .work = product_work};
static const Kernel matmul_kernel = {.name = "matmul", .emit = product_emit, .work = product_work};

static void add_conv_input(Task *task, const Node *node) {
    enum { CHANNELS = 3 };
    const Product *product = &node->product;
    Operand *image = task_add_input(task, node->inputs[0], CHANNELS);
    for (int axis = 0; axis < IMAGE_AXES; axis++) {
        image->step[1 + axis] = product->stride[axis] * product->pool[axis];
        /* Pixels that a stride or pool leaves over are never read. */
        int64_t last = node->shape.extents[1 + axis] * product->pool[axis] - 1;
        int64_t taps = node->inputs[1]->shape.extents[1 + axis];
        image->shape.extents[1 + axis] =
            last * product->stride[axis] + (taps - 1) * product->dilation[axis] + 1;
    }
    if (product->groups > 1) {
        task->space.extents[CHANNELS] = product->groups;
        image->follows[CHANNELS] = CHANNELS;
        image->step[CHANNELS] = image->shape.extents[CHANNELS] / product->groups;
        task->output.step[CHANNELS] = node->shape.extents[CHANNELS] / product->groups;
    }
}

static void add_matmul_inputs(Task *task, const Node *node) {
    task_add_input(task, node->inputs[0], 2);
    if (node->weights.values)
        return;
    Operand *weights = task_add_input(task, node->inputs[1], 1);
    weights->follows[1] = 2;
    weights->contiguous_rows = true;
}

Task *product_task(const Arithmetic *arithmetic, Node *const *nodes, int count) {
    const Node *first = nodes[0];
    Task *task = task_new(arithmetic, first->operation == OP_CONV ? &conv_kernel : &matmul_kernel,
                          (const Node *const *)nodes, count);
    if (first->operation == OP_MATMUL) {
        add_matmul_inputs(task, first);
    } else {
        add_conv_input(task, first);
        if (!first->weights.values)
            task_add_input(task, first->inputs[1], 0)->dense = true;
    }
    if (first->weights.values)
        task->constant_axes = first->operation == OP_CONV ? 1U << 3 : 1U << 0 | 1U << 2;
    /* In a chain, a PE needs all the channels of its pixels. */
    if (count > 1)
        task->output.follows[--task->space.rank] = OPERAND_WHOLE;
    return task;
}

static bool has_one_constant_matrix(const Node *node) {
    bool grouped =
        node->operation == OP_CONV ? node->product.groups > 1 : node->shape.extents[0] > 1;
    return node->weights.values && !grouped;
}

static bool is_pointwise(const Node *node) {
    const Product *product = &node->product;
    bool one_tap = node_weight_columns(node) ==
                   node->inputs[0]->shape.extents[node->inputs[0]->shape.rank - 1];
    return one_tap && product->stride[ROWS] * product->stride[COLUMNS] == 1 &&
           product->pool[ROWS] * product->pool[COLUMNS] == 1;
}

static void lay_densely(Operand *operand) {
    View dense = view_in_bytes(view_dense(&operand->shape), operand->node);
    memcpy(operand->stride_bytes, dense.strides, sizeof dense.strides);
}

static double cost_of(const Arithmetic *arithmetic, const GpnpuMachine *machine, unsigned tuning,
                      Node *const *nodes, int count) {
    Task *task = product_task(arithmetic, nodes, count);
    lay_densely(&task->inputs[0]);
    lay_densely(&task->output);
    Problem problem = problem_of(machine, tuning, task);
    task_free(task);
    Plan plan;
    return plan_best(&problem, &plan) ? plan.cost : G_MAXDOUBLE;
}

bool product_chains(const Arithmetic *arithmetic, const GpnpuMachine *machine, unsigned tuning,
                    Node *const *nodes, int count) {
    const Node *last = nodes[count - 1];
    if (last->operation != nodes[0]->operation || !is_pointwise(last))
        return false;
    int64_t weight_bytes = 0;
    for (int index = 0; index < count; index++) {
        const Node *node = nodes[index];
        if (!has_one_constant_matrix(node))
            return false;
        weight_bytes += node_elements(node->inputs[1]) * gpnpu_type_bytes(node->weights.type);
    }
    /* A chain cannot be cut by channels, so all its weights must be in OCM at once. */
    if (weight_bytes > machine->ocm_size / 8)
        return false;
    return cost_of(arithmetic, machine, tuning, nodes, count) <
           cost_of(arithmetic, machine, tuning, nodes, count - 1) +
               cost_of(arithmetic, machine, tuning, &nodes[count - 1], 1);
}
