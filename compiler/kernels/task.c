/* Making and freeing tasks. */
#include "compiler/kernels/task.h"

static Operand operand_of(const Node *node, int following) {
    Operand operand = {.node = node, .shape = node->shape};
    for (int axis = 0; axis < node->shape.rank; axis++) {
        operand.follows[axis] = axis < following ? axis : OPERAND_WHOLE;
        operand.step[axis] = 1;
    }
    return operand;
}

Task *task_new(const Arithmetic *arithmetic, const Kernel *kernel, const Node *const *nodes,
               int count) {
    const Node *result = nodes[count - 1];
    Task *task = g_new0(Task, 1);
    task->kernel = kernel;
    task->arithmetic = arithmetic;
    task->nodes = g_ptr_array_new();
    for (int index = 0; index < count; index++)
        g_ptr_array_add(task->nodes, (Node *)nodes[index]);
    task->space = result->shape;
    task->output = operand_of(result, result->shape.rank);
    return task;
}

Operand *task_add_input(Task *task, const Node *node, int following) {
    g_assert(task->input_count < TASK_MAX_OPERANDS);
    Operand *operand = &task->inputs[task->input_count++];
    *operand = operand_of(node, following);
    return operand;
}

void task_free(Task *task) {
    if (!task)
        return;
    if (task->kernel->free_details)
        task->kernel->free_details(task->details);
    g_ptr_array_unref(task->nodes);
    g_free(task);
}

View view_in_bytes(View view, const Node *node) {
    int element_bytes = gpnpu_type_bytes(node->format.type);
    view.offset *= element_bytes;
    for (int axis = 0; axis < node->shape.rank; axis++)
        view.strides[axis] *= element_bytes;
    return view;
}
