/* Arithmetic on strided views: see view.h. */
#include "compiler/graph/view.h"

View view_dense(const GpnpuShape *shape) {
    View view = {0};
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        view.strides[axis] = stride;
        stride *= shape->extents[axis];
    }
    return view;
}

View view_transpose(GpnpuShape *shape, const int *order) {
    GpnpuShape source = *shape;
    View dense = view_dense(&source), view = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        shape->extents[axis] = source.extents[order[axis]];
        view.strides[axis] = dense.strides[order[axis]];
    }
    return view;
}

View view_slice(GpnpuShape *shape, int axis, int64_t start, int64_t count, int64_t step) {
    View view = view_dense(shape);
    shape->extents[axis] = count;
    view.offset = count > 0 ? start * view.strides[axis] : 0;
    view.strides[axis] *= count > 1 ? step : 0;
    return view;
}

View view_broadcast(const GpnpuShape *source_shape, int rank) {
    View dense = view_dense(source_shape), view = {0};
    int new_axes = rank - source_shape->rank;
    for (int axis = MAX(-new_axes, 0); axis < source_shape->rank; axis++)
        if (source_shape->extents[axis] != 1)
            view.strides[new_axes + axis] = dense.strides[axis];
    return view;
}

bool view_same_strides(const GpnpuShape *shape, const View *first, const View *second) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->extents[axis] > 1 && first->strides[axis] != second->strides[axis])
            return false;
    return true;
}

bool view_is_dense(const GpnpuShape *shape, const View *view) {
    View dense = view_dense(shape);
    return view_same_strides(shape, view, &dense);
}

void view_bounds(const GpnpuShape *shape, const View *view, int64_t *first, int64_t *last) {
    *first = *last = view->offset;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t reach = (shape->extents[axis] - 1) * view->strides[axis];
        *(reach < 0 ? first : last) += reach;
    }
}

void view_coalesce(GpnpuShape *shape, View *views, int count) {
    int rank = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t extent = shape->extents[axis];
        if (extent == 1)
            continue;
        bool joins = rank > 0;
        for (int i = 0; i < count && joins; i++)
            joins = views[i].strides[rank - 1] == views[i].strides[axis] * extent;
        if (joins)
            shape->extents[rank - 1] *= extent;
        else
            shape->extents[rank++] = extent;
        for (int i = 0; i < count; i++)
            views[i].strides[rank - 1] = views[i].strides[axis];
    }
    shape->rank = rank;
}

static void unravel(const GpnpuShape *shape, int64_t element, int64_t *index) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        index[axis] = element % shape->extents[axis];
        element /= shape->extents[axis];
    }
}

/* One step along an axis of the view moves the source's index by some vector. If repeating those
 * steps never leaves the source's box, no index ever carries into the next, and the view is linear
 * in each of the source's indices. */
bool view_split(const GpnpuShape *shape, const View *view, const GpnpuShape *source_shape,
                View *indices) {
    int64_t origin[GPNPU_MAX_RANK], next[GPNPU_MAX_RANK];
    unravel(source_shape, view->offset, origin);
    for (int source = 0; source < source_shape->rank; source++)
        indices[source] = (View){.offset = origin[source]};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->extents[axis] <= 1)
            continue;
        unravel(source_shape, view->offset + view->strides[axis], next);
        for (int source = 0; source < source_shape->rank; source++)
            indices[source].strides[axis] = next[source] - origin[source];
    }
    for (int source = 0; source < source_shape->rank; source++) {
        int64_t first, last;
        view_bounds(shape, &indices[source], &first, &last);
        if (first < 0 || last >= source_shape->extents[source])
            return false;
    }
    return true;
}

View view_join(int rank, const View *indices, int source_rank, const View *layout) {
    View joined = {.offset = layout->offset};
    for (int source = 0; source < source_rank; source++) {
        joined.offset += indices[source].offset * layout->strides[source];
        for (int axis = 0; axis < rank; axis++)
            joined.strides[axis] += indices[source].strides[axis] * layout->strides[source];
    }
    return joined;
}

bool view_compose(const GpnpuShape *shape, const View *view, const GpnpuShape *source_shape,
                  const View *layout, View *result) {
    GpnpuShape runs = *source_shape;
    View run_layout = *layout, indices[GPNPU_MAX_RANK];
    view_coalesce(&runs, &run_layout, 1);
    if (!view_split(shape, view, &runs, indices))
        return false;
    *result = view_join(shape->rank, indices, runs.rank, &run_layout);
    return true;
}

bool index_next(const GpnpuShape *shape, int rank, int64_t *index) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++index[axis] < shape->extents[axis])
            return true;
        index[axis] = 0;
    }
    return false;
}

int64_t view_locate(const View *view, int rank, const int64_t *index) {
    int64_t element = view->offset;
    for (int axis = 0; axis < rank; axis++)
        element += index[axis] * view->strides[axis];
    return element;
}

void view_copy(const GpnpuShape *shape, float *target, const View *target_view, const float *source,
               const View *source_view) {
    if (gpnpu_shape_elements(shape) == 0)
        return;
    GpnpuShape runs = *shape;
    View views[2] = {*target_view, *source_view};
    view_coalesce(&runs, views, 2);
    int last = MAX(runs.rank - 1, 0);
    int64_t length = runs.rank ? runs.extents[last] : 1, index[GPNPU_MAX_RANK] = {0};
    int64_t target_step = views[0].strides[last], source_step = views[1].strides[last];
    do {
        float *to = target + view_locate(&views[0], last, index);
        const float *from = source + view_locate(&views[1], last, index);
        if (target_step == 1 && source_step == 1)
            memcpy(to, from, (size_t)length * sizeof(float));
        else
            for (int64_t i = 0; i < length; i++)
                to[i * target_step] = from[i * source_step];
    } while (index_next(&runs, last, index));
}

bool view_is_transpose(const Node *node, int *order) {
    if (node->operation != OP_VIEW || node->view.offset != 0 ||
        node->shape.rank != node->inputs[0]->shape.rank)
        return false;
    const GpnpuShape *source = &node->inputs[0]->shape;
    View dense = view_dense(source);
    unsigned taken = 0;
    for (int axis = 0; axis < source->rank; axis++) {
        int64_t extent = node->shape.extents[axis];
        int from = 0;
        while (from < source->rank &&
               (taken >> from & 1 || source->extents[from] != extent ||
                (extent > 1 && dense.strides[from] != node->view.strides[axis])))
            from++;
        if (from == source->rank)
            return false;
        taken |= 1U << from;
        order[axis] = from;
    }
    return true;
}

/* Which element of the tensor beneath its views a node shows at this row-major position. */
static int64_t position_in_base(const Node *node, int64_t position) {
    for (; node->operation == OP_VIEW; node = node->inputs[0]) {
        int64_t rest = position;
        position = node->view.offset;
        for (int axis = node->shape.rank; axis-- > 0; rest /= node->shape.extents[axis])
            position += rest % node->shape.extents[axis] * node->view.strides[axis];
    }
    return position;
}

static bool row_holds(const Node *reduce, int64_t row, int64_t position) {
    int64_t length = node_elements(reduce->inputs[0]) / node_elements(reduce);
    for (int64_t i = row * length; i < (row + 1) * length; i++)
        if (position_in_base(reduce->inputs[0], i) == position)
            return true;
    return false;
}

/* Views are affine, so it is enough to try the first element, and the ends of each axis from it. */
bool node_spreads_reduction(const Node *spread, const Node *terms) {
    const Node *reduce = node_base(spread);
    View dense = view_dense(&terms->shape);
    for (int axis = 0; axis <= terms->shape.rank; axis++) {
        int64_t last = axis < terms->shape.rank ? terms->shape.extents[axis] - 1 : 0;
        int64_t position = last ? last * dense.strides[axis] : 0;
        if (!row_holds(reduce, position_in_base(spread, position),
                       position_in_base(terms, position)))
            return false;
    }
    return true;
}

bool view_undo(const GpnpuShape *shape, const View *view, const GpnpuShape *source, View *layout) {
    if (gpnpu_shape_elements(shape) != gpnpu_shape_elements(source))
        return false;
    GpnpuShape sorted = {0};
    View places = {.offset = layout->offset};
    int order[GPNPU_MAX_RANK], count = 0;
    for (int64_t stride = 1; stride < gpnpu_shape_elements(shape); count++) {
        int axis = 0;
        while (axis < shape->rank && (shape->extents[axis] == 1 || view->strides[axis] != stride))
            axis++;
        if (axis == shape->rank)
            return false;
        order[count] = axis;
        stride *= shape->extents[axis];
    }
    while (count-- > 0) {
        sorted.extents[sorted.rank] = shape->extents[order[count]];
        places.strides[sorted.rank++] = layout->strides[order[count]];
    }
    const View dense = view_dense(source);
    return view_compose(source, &dense, &sorted, &places, layout);
}
