/* OP_SUPPRESS as a task: it cannot be cut, and needs its operands whole and dense. */
#include "compiler/code/builder.h"
#include "compiler/kernels/kernels.h"
#include "compiler/kernels/suppress.h"

static void suppress_emit(Builder *builder, const Task *piece) {
    const Node *node = piece->output.node;
    int next = SUPPRESS_FIRST_ADDRESS_REGISTER;
    for (int input = 0; input < piece->input_count; input++)
        builder_add(builder, next++, 0, piece->inputs[input].address);
    builder_add(builder, next++, 0, piece->output.address);
    builder_add(builder, next, 0, builder_scratch(builder, suppress_scratch_bytes(node)));
    g_autoptr(GArray) routine = suppress_routine(node);
    for (guint index = 0; index < routine->len; index++) {
        Item item = {ITEM_VERBATIM, .instruction = g_array_index(routine, IsaInstruction, index)};
        g_array_append_val(builder->items, item);
    }
    builder->predicted_cycles += suppress_cycles(node);
}

Task *suppress_task(const Arithmetic *arithmetic, const Node *node) {
    static const Kernel kernel = {"suppress", suppress_emit, NULL, NULL};
    Task *task = task_new(arithmetic, &kernel, &node, 1);
    task->space.rank = 0;
    task->output.dense = true;
    task->output.follows[0] = OPERAND_WHOLE;
    for (int input = 0; input < node->input_count; input++)
        task_add_input(task, node->inputs[input], 0)->dense = true;
    return task;
}
