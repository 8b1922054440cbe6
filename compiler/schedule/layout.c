/* Gives every tensor a place in a buffer, and makes the list of jobs.
 *
 * Moving data is what this stage tries to avoid. A view is only other strides over its input's
 * buffer. The input of a concat or pad is made in place, inside the larger tensor, and an output
 * directly in the buffer that the host reads. A copy is the last resort for each. */
#include "compiler/graph/feeds.h"
#include "compiler/graph/view.h"
#include "compiler/schedule/plan.h"
#include "isa/arithmetic.h"

typedef struct {
    Schedule *schedule;
    Layout *layouts; /* by node index; a NULL buffer where there is none yet */
    Layout *dense;   /* a row-major copy, where one had to be made */
} Planner;

void buffer_free(Buffer *buffer) {
    g_array_unref(buffer->fills);
    g_array_unref(buffer->holdings);
    g_bytes_unref(buffer->contents);
    g_free(buffer);
}

static Layout new_layout(Planner *planner, const Node *node, BufferKind kind) {
    Buffer *buffer = g_new(Buffer, 1);
    *buffer = (Buffer){.kind = kind,
                       .bytes = node_elements(node) * gpnpu_type_bytes(node->format.type),
                       .first_job = -1,
                       .last_job = -1,
                       .fills = g_array_new(FALSE, FALSE, sizeof(Transfer)),
                       .holdings = g_array_new(FALSE, FALSE, sizeof(Holding))};
    g_ptr_array_add(planner->schedule->buffers, buffer);
    return (Layout){buffer, view_in_bytes(view_dense(&node->shape), node)};
}

static Layout constant_layout(Planner *planner, const Node *node) {
    Layout layout = new_layout(planner, node, BUFFER_CONSTANT);
    int element_bytes = gpnpu_type_bytes(node->format.type);
    uint8_t *bytes = g_malloc((size_t)layout.buffer->bytes);
    for (int64_t index = 0; index < node_elements(node); index++)
        isa_store_element(bytes + index * element_bytes, node->format.type,
                          gpnpu_format_encode(&node->format, node_value(node, index)));
    layout.buffer->contents = g_bytes_new_take(bytes, (size_t)layout.buffer->bytes);
    return layout;
}

static void bind(Operand *operand, const Layout *layout, int job) {
    operand->buffer = layout->buffer;
    operand->address = layout->view.offset;
    memcpy(operand->stride_bytes, layout->view.strides, sizeof operand->stride_bytes);
    if (layout->buffer->first_job < 0)
        layout->buffer->first_job = job;
    layout->buffer->last_job = job;
}

static void add_job(Planner *planner, Task *task, const Layout *inputs, const Layout *output,
                    bool is_copy) {
    GArray *jobs = planner->schedule->jobs;
    for (int input = 0; input < task->input_count; input++)
        bind(&task->inputs[input], &inputs[input], (int)jobs->len);
    bind(&task->output, output, (int)jobs->len);
    Job job = {.task = task,
               .is_copy = is_copy,
               .parcels = g_array_new(FALSE, FALSE, sizeof(Parcel)),
               .measures = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                                 (GDestroyNotify)g_bytes_unref, g_free),
               .subregions = g_ptr_array_new_with_free_func(g_free)};
    g_array_append_val(jobs, job);
}

static bool is_at(const Node *node, const Layout *first, const Layout *second) {
    return first->buffer == second->buffer && first->view.offset == second->view.offset &&
           view_same_strides(&node->shape, &first->view, &second->view);
}

static Layout layout_of(Planner *planner, const Node *node);

static void copy_to(Planner *planner, const Node *node, const Layout *target) {
    if (node_elements(node) == 0)
        return;
    Layout source = layout_of(planner, node);
    if (!is_at(node, &source, target))
        add_job(planner, copy_task(node), &source, target, true);
}

static Layout dense_copy(Planner *planner, const Node *node) {
    Layout *copy = &planner->dense[node->index];
    if (!copy->buffer) {
        *copy = new_layout(planner, node, BUFFER_ACTIVATION);
        copy_to(planner, node, copy);
    }
    return *copy;
}

/* Its input has a layout already. */
static Layout alias_layout(Planner *planner, const Node *node) {
    const Node *source = node->inputs[0];
    Layout layout = planner->layouts[source->index];
    if (node->operation != OP_VIEW ||
        view_compose(&node->shape, &node->view, &source->shape, &layout.view, &layout.view))
        return layout;
    /* Over a row-major tensor, a view's strides hold as they are. */
    return (Layout){dense_copy(planner, source).buffer, view_in_bytes(node->view, node)};
}

/* A chain of aliases may be as long as the graph, so it is followed without recursion. */
static Layout layout_of(Planner *planner, const Node *node) {
    Layout *layouts = planner->layouts;
    g_autoptr(GPtrArray) aliases = g_ptr_array_new();
    const Node *base = node;
    for (; !layouts[base->index].buffer && node_is_alias(base); base = base->inputs[0])
        g_ptr_array_add(aliases, (Node *)base);
    if (!layouts[base->index].buffer)
        layouts[base->index] = base->operation == OP_CONSTANT
                                   ? constant_layout(planner, base)
                                   : new_layout(planner, base, BUFFER_ACTIVATION);
    for (guint index = aliases->len; index-- > 0;) {
        const Node *alias = g_ptr_array_index(aliases, index);
        layouts[alias->index] = alias_layout(planner, alias);
    }
    return layouts[node->index];
}

/* Where a view's input must lie for the view to lie at `layout`. False unless the view only
 * reshapes and transposes. */
static bool undo_view(const Node *node, View *layout) {
    const GpnpuShape *source = &node->inputs[0]->shape;
    if (node_elements(node) != gpnpu_shape_elements(source))
        return false;
    GpnpuShape sorted = {0};
    View places = {.offset = layout->offset};
    int order[GPNPU_MAX_RANK], count = 0;
    for (int64_t stride = 1; stride < node_elements(node); count++) {
        int axis = 0;
        while (axis < node->shape.rank &&
               (node->shape.extents[axis] == 1 || node->view.strides[axis] != stride))
            axis++;
        if (axis == node->shape.rank)
            return false;
        order[count] = axis;
        stride *= node->shape.extents[axis];
    }
    while (count-- > 0) {
        sorted.extents[sorted.rank] = node->shape.extents[order[count]];
        places.strides[sorted.rank++] = layout->strides[order[count]];
    }
    const View dense = view_dense(source);
    return view_compose(source, &dense, &sorted, &places, layout);
}

static bool is_assembled(const Node *node) {
    return node->operation == OP_CONCAT || node->operation == OP_PAD;
}

/* Whether an image's channels lie apart, as the host's usually do. A conv would move it a byte at
 * a time, so it is converted in a job of its own, where the profile shows what that costs. */
static bool is_planar(const Node *node, const Layout *layout) {
    int last = node->shape.rank - 1;
    return node->shape.extents[last] > 1 &&
           layout->view.strides[last] != gpnpu_type_bytes(node->format.type);
}

/* Has `node` made at `target`, if it can be and has no other place yet. */
static void claim(Planner *planner, const Node *node, Layout target) {
    bool shared = node->user_count > 1;
    for (; node_is_alias(node); shared |= node->user_count > 1) {
        if (node->operation == OP_VIEW && !undo_view(node, &target.view))
            return;
        node = node->inputs[0];
    }
    /* What is read again, or written in strips, is better off in OCM than in the host's buffer. */
    if (target.buffer->kind == BUFFER_OUTPUT &&
        (shared || is_assembled(node) || (node->operation == OP_CONV && is_planar(node, &target))))
        return;
    if (node->operation != OP_CONSTANT && !planner->layouts[node->index].buffer)
        planner->layouts[node->index] = target;
}

/* Where an input of a concat or pad belongs. `along` counts the concat's axis from input to input.
 */
static Layout part_layout(Planner *planner, const Node *node, int input, int64_t *along) {
    Layout part = layout_of(planner, node);
    if (node->operation == OP_PAD) {
        part.view.offset = view_locate(&part.view, node->shape.rank, node->padding.before);
        return part;
    }
    part.view.offset += *along * part.view.strides[node->axis];
    *along += node->inputs[input]->shape.extents[node->axis];
    return part;
}

static void claim_parts(Planner *planner, const Node *node) {
    int64_t along = 0;
    for (int input = 0; input < node->input_count; input++)
        claim(planner, node->inputs[input], part_layout(planner, node, input, &along));
}

static void add_fill(const Node *node, const Layout *layout, const Box *box) {
    int element_bytes = gpnpu_type_bytes(node->format.type);
    uint32_t stored = (uint32_t)gpnpu_format_encode(&node->format, node->padding.value);
    Transfer fill = {.fill = true,
                     .pattern = element_bytes == 1   ? (stored & 0xFFU) * 0x01010101U
                                : element_bytes == 2 ? (stored & 0xFFFFU) * 0x00010001U
                                                     : stored,
                     .bytes = element_bytes,
                     .far = view_locate(&layout->view, box->shape.rank, box->origin)};
    for (int axis = 0; axis < box->shape.rank; axis++)
        transfer_add_axis(&fill, box->shape.extents[axis], 0, layout->view.strides[axis]);
    if (gpnpu_shape_elements(&box->shape) > 0)
        g_array_append_val(layout->buffer->fills, fill);
}

/* Peels the border off one axis after another, as two slabs each. */
static void fill_border(const Node *node, const Layout *layout) {
    Box rest = {.shape = node->shape};
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int64_t before = node->padding.before[axis], inside = node->inputs[0]->shape.extents[axis];
        Box slab = rest;
        slab.shape.extents[axis] = before;
        add_fill(node, layout, &slab);
        slab.origin[axis] = before + inside;
        slab.shape.extents[axis] = node->shape.extents[axis] - before - inside;
        add_fill(node, layout, &slab);
        rest.origin[axis] = before;
        rest.shape.extents[axis] = inside;
    }
}

static void assemble(Planner *planner, const Node *node) {
    int64_t along = 0;
    for (int input = 0; input < node->input_count; input++) {
        Layout part = part_layout(planner, node, input, &along);
        copy_to(planner, node->inputs[input], &part);
    }
    Layout whole = layout_of(planner, node);
    if (node->operation == OP_PAD)
        fill_border(node, &whole);
}

/* Whether the kernel can take the operand as it lies. */
static bool suits(const Operand *operand, const Layout *layout) {
    int64_t stride = operand_element_bytes(operand);
    int rank = operand->shape.rank;
    int first = operand->dense ? 0 : operand->contiguous_rows ? MAX(rank - 1, 0) : rank;
    for (int axis = rank - 1; axis >= first; axis--) {
        if (operand->shape.extents[axis] > 1 && layout->view.strides[axis] != stride)
            return false;
        stride *= operand->shape.extents[axis];
    }
    return true;
}

static Task *task_for(const Arithmetic *arithmetic, const GPtrArray *group) {
    Node *const *nodes = (Node *const *)group->pdata;
    switch (nodes[0]->operation) {
    case OP_CONV:
    case OP_MATMUL: return product_task(arithmetic, nodes, (int)group->len);
    case OP_GATHER: return gather_task(arithmetic, nodes[0]);
    case OP_RECURRENT: return recurrent_task(arithmetic, nodes[0]);
    case OP_SUPPRESS: return suppress_task(arithmetic, nodes[0]);
    case OP_CUSTOM: return custom_task(arithmetic, nodes[0]);
    default: return map_task(arithmetic, nodes, (int)group->len);
    }
}

static void compute(Planner *planner, const Node *node, const GPtrArray *group) {
    Task *task = task_for(planner->schedule->arithmetic, group);
    Layout inputs[TASK_MAX_OPERANDS];
    for (int input = 0; input < task->input_count; input++) {
        const Operand *operand = &task->inputs[input];
        inputs[input] = layout_of(planner, operand->node);
        bool is_host_image =
            node->operation == OP_CONV && inputs[input].buffer->kind == BUFFER_INPUT;
        if (!suits(operand, &inputs[input]) ||
            (is_host_image && is_planar(operand->node, &inputs[input])))
            inputs[input] = dense_copy(planner, operand->node);
    }
    Layout output = layout_of(planner, node);
    if (suits(&task->output, &output)) {
        add_job(planner, task, inputs, &output, false);
        return;
    }
    Layout made = new_layout(planner, node, BUFFER_ACTIVATION);
    add_job(planner, task, inputs, &made, false);
    add_job(planner, copy_task(node), &made, &output, true);
}

void lay_out_jobs(Schedule *schedule, const GPtrArray *groups) {
    const Graph *graph = schedule->graph;
    g_autofree Layout *layouts = g_new0(Layout, graph->nodes->len + 1);
    g_autofree Layout *dense = g_new0(Layout, graph->nodes->len + 1);
    g_autofree Layout *outputs = g_new0(Layout, graph->outputs->len + 1);
    Planner planner = {schedule, layouts, dense};

    for (guint index = 0; index < graph->inputs->len; index++) {
        const Node *node = g_ptr_array_index(graph->inputs, index);
        layouts[node->index] = new_layout(&planner, node, BUFFER_INPUT);
        schedule->input_buffers[index] = layouts[node->index].buffer;
    }
    for (guint index = 0; index < graph->outputs->len; index++) {
        const Node *node = g_array_index(graph->outputs, GraphOutput, index).node;
        bool is_fed = g_array_index(graph->outputs, GraphOutput, index).feeds != NO_FEED;
        outputs[index] = new_layout(&planner, node, is_fed ? BUFFER_ACTIVATION : BUFFER_OUTPUT);
        schedule->output_buffers[index] = outputs[index].buffer;
        claim(&planner, node, outputs[index]);
    }
    /* From the outputs back, so that a concat has its own place before it gives its inputs theirs.
     */
    for (int index = (int)graph->nodes->len - 1; index >= 0; index--) {
        if (is_assembled(graph_node(graph, index)) && (schedule->options.tuning & TUNE_IN_PLACE))
            claim_parts(&planner, graph_node(graph, index));
    }
    GRAPH_EACH_NODE (node, graph) {
        if (is_assembled(node))
            assemble(&planner, node);
        else if (groups->pdata[node->index] && node_elements(node) > 0)
            compute(&planner, node, groups->pdata[node->index]);
    }
    for (guint index = 0; index < graph->outputs->len; index++)
        copy_to(&planner, g_array_index(graph->outputs, GraphOutput, index).node, &outputs[index]);
    /* Only now has every reader of the old states run. */
    GRAPH_EACH_FEED (output, graph) {
        ptrdiff_t index = output - &g_array_index(graph->outputs, GraphOutput, 0);
        Layout state = {schedule->input_buffers[output->feeds], outputs[index].view};
        if (node_elements(output->node) > 0)
            add_job(&planner, copy_task(output->node), &outputs[index], &state, true);
        schedule->output_buffers[index] = state.buffer;
    }
}
