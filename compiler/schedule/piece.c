/* Narrows a task to a box of its space. Each operand says how it follows that space, so the same
 * code cuts any kernel's work, for OCM and for cores. */
#include "compiler/graph/view.h"
#include "compiler/schedule/plan.h"

Box box_of(const Task *task) {
    return (Box){.shape = task->space};
}

void box_take_part(Box *box, int axis, int64_t part, int64_t parts) {
    int64_t extent = box->shape.extents[axis];
    int64_t first = divide_up(extent * part, parts);
    box->origin[axis] += first;
    box->shape.extents[axis] = divide_up(extent * (part + 1), parts) - first;
}

static void cut_operand(Operand *operand, const GpnpuShape *space, const Box *box) {
    for (int axis = 0; axis < operand->shape.rank; axis++) {
        int followed = operand->follows[axis];
        if (followed == OPERAND_WHOLE || followed >= space->rank)
            continue;
        operand->address +=
            box->origin[followed] * operand->step[axis] * operand->stride_bytes[axis];
        operand->shape.extents[axis] -=
            (space->extents[followed] - box->shape.extents[followed]) * operand->step[axis];
    }
}

Task piece_of(const Task *task, const Box *box) {
    Task piece = *task;
    piece.space = box->shape;
    memcpy(piece.origin, box->origin, sizeof piece.origin);
    for (int input = 0; input < task->input_count; input++)
        cut_operand(&piece.inputs[input], &task->space, box);
    cut_operand(&piece.output, &task->space, box);
    return piece;
}

void operand_span(const Operand *operand, int64_t *first, int64_t *end) {
    View view = {.offset = operand->address};
    memcpy(view.strides, operand->stride_bytes, sizeof view.strides);
    view_bounds(&operand->shape, &view, first, end);
    *end += operand_element_bytes(operand);
}
