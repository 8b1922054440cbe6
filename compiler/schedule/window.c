#include "compiler/schedule/window.h"

#include "isa/integer.h"

/* Whether it is whole slices or parts of them, along at most one axis. */
static bool border_is_sliced(const Seam *seam, const Border *border) {
    const Transfer *fill = &border->fill;
    int64_t end = border->offset % seam->slice_bytes + fill->bytes, slices = 1;
    for (const TransferAxis *axis = fill->axes; axis < fill->axes + fill->rank; axis++) {
        if (axis->far_stride == seam->slice_bytes && slices == 1)
            slices = axis->count;
        else if (axis->far_stride < 0)
            return false;
        else if (axis->far_stride % seam->period_bytes)
            end += (axis->count - 1) * axis->far_stride;
    }
    return end <= seam->slice_bytes &&
           border->offset % seam->period_bytes / seam->slice_bytes + slices <=
               seam->period_bytes / seam->slice_bytes;
}

bool seam_find(const KernelCall *writer, int64_t stride_bytes, Seam *seam) {
    const Operand *made = &writer->output;
    int cut = -1;
    *seam = (Seam){.period_bytes = made->buffer->bytes};
    for (int axis = 0; axis < made->shape.rank; axis++) {
        int64_t own = made->shape.extents[axis] > 1 ? made->view.strides[axis] : 0;
        if (own > stride_bytes) {
            seam->period_bytes = MIN(seam->period_bytes, own);
        } else if (own > seam->slice_bytes) {
            seam->slice_bytes = own;
            cut = axis;
        }
    }
    if (cut < 0 || seam->slice_bytes < 1 || seam->period_bytes < 1 ||
        made->follows[cut] == OPERAND_WHOLE || made->follows[cut] >= writer->box.shape.rank ||
        made->shape.extents[cut] != writer->box.shape.extents[made->follows[cut]] ||
        seam->period_bytes % seam->slice_bytes || made->buffer->bytes % seam->period_bytes)
        return false;
    seam->axis = made->follows[cut];
    const GArray *borders = made->buffer->borders;
    for (guint index = 0; borders && index < borders->len; index++)
        if (!border_is_sliced(seam, &g_array_index(borders, Border, index)))
            return false;
    Span slices = seam_slices(seam, made);
    return slices.end - slices.start == made->shape.extents[cut];
}

Span seam_slices(const Seam *seam, const Operand *operand) {
    Span bytes = {operand->view.offset % seam->period_bytes, 0};
    bytes.end = bytes.start + operand_element_bytes(operand);
    for (int axis = 0; axis < operand->shape.rank; axis++) {
        int64_t stride = operand->view.strides[axis];
        if (stride % seam->period_bytes)
            *(stride < 0 ? &bytes.start : &bytes.end) +=
                (operand->shape.extents[axis] - 1) * stride;
    }
    if (bytes.start < 0 || bytes.end > seam->period_bytes)
        return (Span){0, 0};
    return (Span){bytes.start / seam->slice_bytes, divide_up(bytes.end, seam->slice_bytes)};
}

static int64_t stride_in(const Seam *seam, Span window, int64_t stride) {
    if (stride % seam->period_bytes)
        return stride;
    return stride / seam->period_bytes * (window.end - window.start) * seam->slice_bytes;
}

static int64_t offset_in(const Seam *seam, Span window, int64_t offset) {
    int64_t in_line = offset % seam->period_bytes;
    return stride_in(seam, window, offset - in_line) + in_line - window.start * seam->slice_bytes;
}

int64_t window_bytes(const Seam *seam, Span window, const Buffer *whole) {
    return stride_in(seam, window, whole->bytes);
}

void window_adapt(const Seam *seam, Span window, Operand *operand) {
    operand->view.offset = offset_in(seam, window, operand->view.offset);
    for (int axis = 0; axis < operand->shape.rank; axis++)
        operand->view.strides[axis] = stride_in(seam, window, operand->view.strides[axis]);
}

/* False where nothing of it is left. */
static bool clip_border(const Seam *seam, Span window, Border *border) {
    const int64_t start = border->offset % seam->period_bytes / seam->slice_bytes;
    const int64_t first = MAX(start, window.start);
    int64_t end = MIN(start + 1, window.end);
    Transfer *fill = &border->fill;
    for (TransferAxis *axis = fill->axes; axis < fill->axes + fill->rank; axis++) {
        if (axis->far_stride == seam->slice_bytes) {
            end = MIN(start + axis->count, window.end);
            axis->count = end - first;
        } else {
            axis->far_stride = stride_in(seam, window, axis->far_stride);
        }
    }
    border->offset = offset_in(seam, window, border->offset + (first - start) * seam->slice_bytes);
    return first < end;
}

Buffer *window_buffer(TileProgram *program, const Seam *seam, Span window, const Buffer *whole) {
    Buffer *buffer = tile_program_buffer(program, whole->name, MEMORY_UNPLACED, ROLE_TENSOR,
                                         window_bytes(seam, window, whole));
    buffer->borders = whole->borders ? g_array_new(FALSE, FALSE, sizeof(Border)) : NULL;
    for (guint index = 0; whole->borders && index < whole->borders->len; index++) {
        Border border = g_array_index(whole->borders, Border, index);
        if (clip_border(seam, window, &border))
            g_array_append_val(buffer->borders, border);
    }
    return buffer;
}
