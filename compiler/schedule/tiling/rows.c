/* The rows kernel as the passes see it: which nodes make a call, and what its operands are. */
#include "compiler/schedule/tiling/rows.h"

static GpnpuShape without_ones(const GpnpuShape *shape) {
    GpnpuShape kept = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->extents[axis] > 1)
            kept.extents[kept.rank++] = shape->extents[axis];
    return kept;
}

View rows_view(const Rows *rows, const Operand *operand) {
    View view = {operand->view.offset, {0}};
    for (int axis = 0, kept = 0; axis < operand->shape.rank && kept < rows->shape.rank; axis++)
        if (operand->shape.extents[axis] > 1)
            view.strides[kept++] = operand->view.strides[axis];
    return view;
}

static void rows_free(void *details) {
    Rows *rows = details;
    for (int step = 0; step < rows->count; step++)
        call_free(rows->steps[step].call);
    g_free(rows);
}

static Work rows_work(const KernelCall *call) {
    const Rows *rows = call->details;
    Work work = {0};
    for (int step = 0; step < rows->count; step++)
        work.alu_operations += elementwise_work(rows->steps[step].call).alu_operations;
    return work;
}

/* The step that makes a tensor, under whatever only renames or rearranges it; or -1. */
static int step_making(const Rows *rows, const Node *node) {
    for (;; node = node->inputs[0]) {
        for (int step = 0; step < rows->count; step++)
            if (rows->steps[step].call->output.node == node)
                return step;
        if (!node_is_alias(node))
            return -1;
    }
}

/* False unless the tensor has a value for each row, or one for each element. */
static bool find_extent(const Rows *rows, const Node *node, bool *has_elements) {
    GpnpuShape own = without_ones(&node->shape), outer = rows->shape;
    outer.rank = rows->outer_rank;
    *has_elements = gpnpu_shape_equal(&own, &rows->shape);
    return *has_elements || gpnpu_shape_equal(&own, &outer);
}

static int input_for(KernelCall *call, const Node *node, int rank) {
    for (int index = 0; index < call->input_count; index++)
        if (call->inputs[index].node == node)
            return index;
    Operand *input = call_add_input(call, node, 0);
    *input = call->output;
    input->node = node;
    input->shape.rank = rank;
    return call->input_count - 1;
}

static bool add_step(KernelCall *call, Rows *rows, const GPtrArray *tree) {
    if (rows->count == ROWS_MAX_STEPS)
        return false;
    RowStep *step = &rows->steps[rows->count++];
    step->call = call_of_nodes(call->arithmetic, (Node *const *)tree->pdata, (int)tree->len);
    const Node *result = step->call->output.node;
    const bool reduces = result->operation == OP_REDUCE;
    if (!find_extent(rows, result, &step->makes_elements) ||
        !find_extent(rows, reduces ? result->inputs[0] : result, &step->reads_elements) ||
        reduces == (step->reads_elements == step->makes_elements))
        return false;
    for (int leaf = 0; leaf < step->call->input_count; leaf++) {
        const Node *node = step->call->inputs[leaf].node;
        const int maker = step_making(rows, node);
        const int rank = step->reads_elements ? rows->shape.rank : rows->outer_rank;
        step->sources[leaf] = maker < 0 ? input_for(call, node, rank) : ROWS_MAX_INPUTS + maker;
        if (call->input_count > ROWS_MAX_INPUTS)
            return false;
    }
    return true;
}

/* A concat may put a value behind each row. */
static bool find_results(KernelCall *call, Rows *rows) {
    const Node *result = call->output.node;
    GpnpuShape *shape = &call->output.shape;
    if (result->operation != OP_CONCAT) {
        rows->results[rows->result_count++] = rows->count - 1;
        shape->rank = rows->steps[rows->count - 1].makes_elements ? shape->rank : rows->outer_rank;
        return true;
    }
    for (; rows->result_count < MIN(result->input_count, ROWS_MAX_RESULTS); rows->result_count++) {
        const int step = step_making(rows, result->inputs[rows->result_count]);
        if (step < 0 || rows->steps[step].makes_elements != (rows->result_count == 0))
            return false;
        rows->results[rows->result_count] = step;
    }
    shape->extents[shape->rank - 1]++;
    const GpnpuShape whole = without_ones(&result->shape);
    return shape->rank == rows->outer_rank + 1 && gpnpu_shape_equal(shape, &whole);
}

static const Node *first_reduction(Node *const *nodes, int count) {
    for (int index = 0; index < count; index++)
        if (nodes[index]->operation == OP_REDUCE)
            return nodes[index];
    return NULL;
}

bool rows_may_hold(const Node *node) {
    if (node->operation != OP_REDUCE)
        return node->operation == OP_MAP || node->operation == OP_QUANTISE;
    return node->reduction != REDUCE_PRODUCT && node->reduction != REDUCE_ARGMAX;
}

KernelCall *rows_call(const Arithmetic *arithmetic, Node *const *nodes, int count) {
    static const Kernel kernel = {"rows", rows_tile, rows_work, rows_free};
    const Node *reduction = first_reduction(nodes, count);
    if (!reduction || node_elements(reduction) == node_elements(reduction->inputs[0]))
        return NULL;
    KernelCall *call =
        call_new(arithmetic, &kernel, (const Node *const *)nodes, count, nodes[count - 1]);
    Rows *rows = call->details = g_new0(Rows, 1);
    call->output.shape = rows->shape = without_ones(&reduction->inputs[0]->shape);
    call->box.shape = without_ones(&reduction->shape);
    rows->outer_rank = call->box.shape.rank;
    for (int axis = 0; axis < rows->shape.rank; axis++) {
        call->output.follows[axis] = axis < rows->outer_rank ? axis : OPERAND_WHOLE;
        call->output.step[axis] = 1;
    }
    bool suits = true;
    for (int index = 0; suits && index < count; index++) {
        const GPtrArray *tree = arithmetic->trees->pdata[nodes[index]->index];
        suits = !tree || (rows_may_hold(nodes[index]) && add_step(call, rows, tree));
    }
    if (!suits || !find_results(call, rows))
        g_clear_pointer(&call, call_free);
    return call;
}
