/* Gives every tensor a place in a buffer, and makes the list of kernel calls.
 *
 * Moving data is what this pass tries to avoid. A view is only other strides over its input's
 * buffer. The input of a concat or pad is made in place, inside the larger tensor, and an output
 * directly in the buffer that the host reads. A copy is the last resort for each. */
#include "compiler/graph/feeds.h"
#include "compiler/graph/view.h"
#include "compiler/schedule/passes.h"
#include "compiler/schedule/tiling/kernels.h"
#include "compiler/schedule/tiling/wish.h"
#include "isa/arithmetic.h"

/* Where a tensor lies, in bytes from the start of a buffer. */
typedef struct {
    Buffer *buffer;
    View view;
} Layout;

typedef struct {
    Schedule *schedule;
    /* All by node index. */
    KernelCall **calls;   /* of the tree that ends in it, until that is in the program; or NULL */
    const Node **sources; /* whose very words it has, in the same or another order; or NULL */
    Layout *layouts;      /* with a NULL buffer where there is none yet */
    Layout *dense;        /* a row-major copy, where one had to be made */
    bool *of_cache;       /* whether it is a cache's input, concat or output */
} Lowering;

static Layout new_layout(Lowering *lowering, const Node *node, Role role) {
    bool is_inner = role == ROLE_TENSOR || role == ROLE_RESIDENT;
    Buffer *buffer = tile_program_buffer(lowering->schedule->tiles, node->name,
                                         is_inner ? MEMORY_UNPLACED : MEMORY_EXTERNAL, role,
                                         node_elements(node) * gpnpu_type_bytes(node->format.type));
    return (Layout){buffer, view_in_bytes(view_dense(&node->shape), node)};
}

static Layout constant_layout(Lowering *lowering, const Node *node) {
    Layout layout = new_layout(lowering, node, ROLE_CONSTANT);
    int element_bytes = gpnpu_type_bytes(node->format.type);
    uint8_t *bytes = g_malloc((size_t)layout.buffer->bytes);
    for (int64_t index = 0; index < node_elements(node); index++)
        isa_store_element(bytes + index * element_bytes, node->format.type,
                          gpnpu_format_encode(&node->format, node_value(node, index)));
    layout.buffer->contents = g_bytes_new_take(bytes, (size_t)layout.buffer->bytes);
    return layout;
}

static void add_call(Lowering *lowering, KernelCall *call, const Layout *inputs,
                     const Layout *output) {
    for (int index = 0; index <= call->input_count; index++) {
        const Layout *layout = index < call->input_count ? &inputs[index] : output;
        call_operand(call, index)->buffer = layout->buffer;
        call_operand(call, index)->view = layout->view;
    }
    call->result_view = output->view;
    TileProgram *tiles = lowering->schedule->tiles;
    statements_add(tiles->cores[0], statement_kernel(tiles, call));
}

static bool is_at(const Node *node, const Layout *first, const Layout *second) {
    return first->buffer == second->buffer && first->view.offset == second->view.offset &&
           view_same_strides(&node->shape, &first->view, &second->view);
}

static Layout layout_of(Lowering *lowering, const Node *node);

/* Whether a view is a reshape that its source's strides cannot express. `target` then becomes the
 * source's. */
static bool is_better_copied_before(Lowering *lowering, const Node *node, Layout *target) {
    const Node *source = lowering->sources[node->index];
    if (!source || node->operation != OP_VIEW || lowering->layouts[node->index].buffer ||
        lowering->dense[source->index].buffer || node->user_count > 1)
        return false;
    View view = layout_of(lowering, source).view;
    return !view_compose(&node->shape, &node->view, &source->shape, &view, &view) &&
           view_undo(&node->shape, &node->view, &source->shape, &target->view);
}

static void copy_to(Lowering *lowering, const Node *node, const Layout *target) {
    if (node_elements(node) == 0)
        return;
    Layout undone = *target;
    if (is_better_copied_before(lowering, node, &undone)) {
        copy_to(lowering, lowering->sources[node->index], &undone);
        return;
    }
    Layout source = layout_of(lowering, node);
    if (!is_at(node, &source, target))
        add_call(lowering, copy_call(node), &source, target);
}

static Layout dense_copy(Lowering *lowering, const Node *node) {
    Layout *copy = &lowering->dense[node->index];
    if (!copy->buffer) {
        *copy = new_layout(lowering, node, ROLE_TENSOR);
        copy_to(lowering, node, copy);
    }
    return *copy;
}

/* Its input has a layout already. */
static Layout alias_layout(Lowering *lowering, const Node *node) {
    const Node *source = lowering->sources[node->index];
    Layout layout = lowering->layouts[source->index];
    if (node->operation != OP_VIEW ||
        view_compose(&node->shape, &node->view, &source->shape, &layout.view, &layout.view))
        return layout;
    /* Over a row-major tensor, a view's strides hold as they are. */
    return (Layout){dense_copy(lowering, source).buffer, view_in_bytes(node->view, node)};
}

/* A chain of aliases may be as long as the graph, so it is followed without recursion. */
static Layout layout_of(Lowering *lowering, const Node *node) {
    Layout *layouts = lowering->layouts;
    g_autoptr(GPtrArray) aliases = g_ptr_array_new();
    const Node *base = node;
    for (; !layouts[base->index].buffer && lowering->sources[base->index];
         base = lowering->sources[base->index])
        g_ptr_array_add(aliases, (Node *)base);
    if (!layouts[base->index].buffer)
        layouts[base->index] = base->operation == OP_CONSTANT
                                   ? constant_layout(lowering, base)
                                   : new_layout(lowering, base, ROLE_TENSOR);
    for (guint index = aliases->len; index-- > 0;) {
        const Node *alias = g_ptr_array_index(aliases, index);
        layouts[alias->index] = alias_layout(lowering, alias);
    }
    return layouts[node->index];
}

static bool is_assembled(const Node *node) {
    return node->operation == OP_CONCAT || node->operation == OP_PAD;
}

/* Whether an image's channels lie apart, as the host's usually do. A conv would move it a byte at
 * a time, so it is converted in a call of its own, where the profile shows what that costs. */
static bool is_planar(const Node *node, const Layout *layout) {
    int last = node->shape.rank - 1;
    return node->shape.extents[last] > 1 &&
           layout->view.strides[last] != gpnpu_type_bytes(node->format.type);
}

/* Has `node` made at `target`, if it can be and has no other place yet. */
static void claim(Lowering *lowering, const Node *node, Layout target) {
    bool shared = node->user_count > 1;
    for (; lowering->sources[node->index]; shared |= node->user_count > 1) {
        if (node->operation == OP_VIEW &&
            !view_undo(&node->shape, &node->view, &node->inputs[0]->shape, &target.view))
            return;
        node = lowering->sources[node->index];
    }
    /* What is read again, or written in strips, is better off in OCM than in the host's buffer. */
    if (target.buffer->role == ROLE_OUTPUT &&
        (shared || is_assembled(node) || (node->operation == OP_CONV && is_planar(node, &target))))
        return;
    if (node->operation != OP_CONSTANT && !lowering->layouts[node->index].buffer)
        lowering->layouts[node->index] = target;
}

/* Where an input of a concat or pad belongs. `along` counts the concat's axis from input to input.
 */
static Layout part_layout(Lowering *lowering, const Node *node, int input, int64_t *along) {
    Layout part = layout_of(lowering, node);
    if (node->operation == OP_PAD) {
        part.view.offset = view_locate(&part.view, node->shape.rank, node->padding.before);
        return part;
    }
    part.view.offset += *along * part.view.strides[node->axis];
    *along += node->inputs[input]->shape.extents[node->axis];
    return part;
}

static void claim_parts(Lowering *lowering, const Node *node) {
    int64_t along = 0;
    for (int input = 0; input < node->input_count; input++)
        claim(lowering, node->inputs[input], part_layout(lowering, node, input, &along));
}

static void add_fill(const Node *node, const Layout *layout, const Box *box) {
    if (gpnpu_shape_elements(&box->shape) == 0)
        return;
    int32_t word = gpnpu_format_encode(&node->format, node->padding.value);
    Border border = {view_locate(&layout->view, box->shape.rank, box->origin),
                     {.fill = true,
                      .pattern = fill_pattern(node->format.type, word),
                      .bytes = gpnpu_type_bytes(node->format.type)}};
    for (int axis = 0; axis < box->shape.rank; axis++)
        transfer_add_axis(&border.fill, box->shape.extents[axis], 0, layout->view.strides[axis]);
    GArray **borders = &layout->buffer->borders;
    *borders = *borders ? *borders : g_array_new(FALSE, FALSE, sizeof(Border));
    g_array_append_val(*borders, border);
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

static void assemble(Lowering *lowering, const Node *node) {
    int64_t along = 0;
    for (int input = 0; input < node->input_count; input++) {
        Layout part = part_layout(lowering, node, input, &along);
        copy_to(lowering, node->inputs[input], &part);
    }
    Layout whole = layout_of(lowering, node);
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

/* Whether a product of few pixels lacks the contiguous rows that the bus could bring every PE. */
static bool is_thinly_strided(const Node *node, const Layout *input) {
    enum { CHANNELS_A_PIXEL = 8 };
    if (!node_is_product(node) || node->product.groups > 1)
        return false;
    int64_t pixels = node_elements(node) / node->shape.extents[node->shape.rank - 1];
    return is_planar(node->inputs[0], input) && pixels * CHANNELS_A_PIXEL < product_channels(node);
}

/* A copy of an i32 tensor in which each pixel's channels lie digit by digit. */
static Layout planes_copy(Lowering *lowering, const Node *node, int digits) {
    Layout source = layout_of(lowering, node), target = new_layout(lowering, node, ROLE_TENSOR);
    const Layout whole = target;
    const int last = node->shape.rank - 1, digit_bytes = WORD_BYTES / digits;
    source.view.strides[last + 1] = source.view.strides[last];
    source.view.strides[last] = target.view.strides[last + 1] = digit_bytes;
    target.view.strides[last] = node->shape.extents[last] * digit_bytes;
    add_call(lowering, digits_call(node, digits), &source, &target);
    return whole;
}

static void compute(Lowering *lowering, const Node *node) {
    KernelCall *call = g_steal_pointer(&lowering->calls[node->index]);
    Layout inputs[CALL_MAX_INPUTS];
    for (int input = 0; input < call->input_count; input++) {
        const Operand *operand = &call->inputs[input];
        inputs[input] = layout_of(lowering, operand->node);
        bool is_host_image = node->operation == OP_CONV && inputs[input].buffer->role == ROLE_INPUT;
        int planes =
            product_planes(node, lowering->schedule->machine, lowering->schedule->options.tuning);
        if (planes)
            inputs[input] = planes_copy(lowering, operand->node, planes);
        else if (!suits(operand, &inputs[input]) ||
                 (input == 0 && is_thinly_strided(node, &inputs[input])) ||
                 (is_host_image && is_planar(operand->node, &inputs[input])))
            inputs[input] = dense_copy(lowering, operand->node);
    }
    Layout output = layout_of(lowering, node);
    if (suits(&call->output, &output)) {
        add_call(lowering, call, inputs, &output);
        return;
    }
    Layout made = new_layout(lowering, node, ROLE_TENSOR);
    add_call(lowering, call, inputs, &made);
    add_call(lowering, copy_call(node), &made, &output);
}

/* A tree that gives back the very words that it gets needs no call. */
static void make_calls(Lowering *lowering) {
    const Schedule *schedule = lowering->schedule;
    GRAPH_EACH_NODE (node, schedule->graph) {
        const GPtrArray *tree = schedule->arithmetic->trees->pdata[node->index];
        lowering->sources[node->index] = node_is_alias(node) ? node->inputs[0] : NULL;
        if (!tree || node_elements(node) == 0)
            continue;
        KernelCall *call =
            call_of_nodes(schedule->arithmetic, (Node *const *)tree->pdata, (int)tree->len);
        if (call_is_map(call) && elementwise_is_identity(call->details)) {
            lowering->sources[node->index] = call->inputs[0].node;
            call_free(call);
        } else {
            lowering->calls[node->index] = call;
        }
    }
}

/* A cache's call stands for its concat and its gather, and updates it where it lies. */
static void call_caches(Lowering *lowering) {
    const Graph *graph = lowering->schedule->graph;
    GRAPH_EACH_FEED (output, graph) {
        Cache cache;
        if (!feed_is_cache(graph, output, &cache))
            continue;
        call_free(lowering->calls[cache.gather->index]);
        lowering->calls[cache.gather->index] =
            cache_call(lowering->schedule->arithmetic, cache.gather);
        lowering->of_cache[feed_input(graph, output)->index] = true;
        lowering->of_cache[cache.gather->inputs[0]->index] = true;
        lowering->of_cache[output->node->index] = true;
    }
}

/* A stream's states move into OCM before its first step, as long as they leave it room. */
static void lay_out_inputs(Lowering *lowering) {
    Schedule *schedule = lowering->schedule;
    int64_t room_bytes = schedule->machine->ocm_size / 4;
    for (guint index = 0; index < schedule->graph->inputs->len; index++) {
        const Node *node = g_ptr_array_index(schedule->graph->inputs, index);
        Layout port = lowering->layouts[node->index] = new_layout(lowering, node, ROLE_INPUT);
        schedule->inputs[index] = port.buffer;
        if (graph_feeder(schedule->graph, index) == NO_FEED)
            continue;
        if (!lowering->of_cache[node->index] && port.buffer->bytes > 0 &&
            port.buffer->bytes <= room_bytes) {
            room_bytes -= port.buffer->bytes;
            lowering->layouts[node->index] = new_layout(lowering, node, ROLE_RESIDENT);
            add_call(lowering, copy_call(node), &port, &lowering->layouts[node->index]);
        }
        schedule->states[index] = lowering->layouts[node->index].buffer;
    }
    if (schedule->options.stream)
        statements_add(schedule->tiles->cores[0], (Statement){.kind = STATEMENT_WARM});
}

static void replace_buffer(const TileProgram *tiles, const Buffer *old, Buffer *heir) {
    EACH_STATEMENT (statement, tiles->cores[0])
        for (int index = 0;
             statement->kind == STATEMENT_KERNEL && index <= statement->kernel->input_count;
             index++)
            if (call_operand(statement->kernel, index)->buffer == old)
                call_operand(statement->kernel, index)->buffer = heir;
}

/* An input that its readers would bring over the link more than once comes whole, before the first
 * of them. */
static void fetch_once(Lowering *lowering, guint input) {
    const Node *node = lowering->schedule->graph->inputs->pdata[input];
    TileProgram *tiles = lowering->schedule->tiles;
    const Layout port = lowering->layouts[node->index];
    GArray *statements = tiles->cores[0];
    int64_t bytes = 0;
    guint first = statements->len;
    for (guint index = statements->len; index-- > 0;) {
        const Statement *statement = statement_at(statements, index);
        Span read = statement->kind == STATEMENT_KERNEL
                        ? call_span_of(statement->kernel, port.buffer)
                        : (Span){0};
        bytes += read.end - read.start;
        first = read.end > 0 ? index : first;
    }
    if (graph_feeder(lowering->schedule->graph, input) != NO_FEED ||
        bytes < 2 * port.buffer->bytes || first == statements->len ||
        port.buffer->bytes > tiles->machine->ocm_size / 4)
        return;
    const Layout copy = new_layout(lowering, node, ROLE_TENSOR);
    replace_buffer(tiles, port.buffer, copy.buffer);
    add_call(lowering, copy_call(node), &port, &copy);
    const Statement fetch = *statement_at(statements, statements->len - 1);
    g_array_set_size(statements, statements->len - 1);
    g_array_insert_val(statements, first, fetch);
}

/* A new state is made in place of the old where no call reads that any more, and is otherwise
 * copied there once all have. */
static void update_states(Lowering *lowering, const Layout *outputs) {
    Schedule *schedule = lowering->schedule;
    g_autoptr(GHashTable) uses = uses_count(schedule->tiles);
    GRAPH_EACH_FEED (output, schedule->graph) {
        ptrdiff_t index = output - &g_array_index(schedule->graph->outputs, GraphOutput, 0);
        const Layout *made = &outputs[index], state = {schedule->states[output->feeds], made->view};
        const Uses *old = g_hash_table_lookup(uses, state.buffer),
                   *own = g_hash_table_lookup(uses, made->buffer);
        schedule->outputs[index] = schedule->inputs[output->feeds];
        if (lowering->of_cache[output->node->index])
            continue;
        if (own && !made->buffer->borders && (!old || old->last_reader < own->first_writer))
            replace_buffer(schedule->tiles, made->buffer, state.buffer);
        else if (node_elements(output->node) > 0)
            add_call(lowering, copy_call(output->node), made, &state);
    }
}

bool pass_lower(Schedule *schedule, GError **error) {
    const Graph *graph = schedule->graph;
    g_autofree KernelCall **calls = g_new0(KernelCall *, graph->nodes->len + 1);
    g_autofree const Node **sources = g_new0(const Node *, graph->nodes->len + 1);
    g_autofree Layout *layouts = g_new0(Layout, graph->nodes->len + 1);
    g_autofree Layout *dense = g_new0(Layout, graph->nodes->len + 1);
    g_autofree Layout *outputs = g_new0(Layout, graph->outputs->len + 1);
    g_autofree bool *of_cache = g_new0(bool, graph->nodes->len + 1);
    Lowering lowering = {schedule, calls, sources, layouts, dense, of_cache};
    make_calls(&lowering);
    call_caches(&lowering);
    lay_out_inputs(&lowering);
    for (guint index = 0; index < graph->outputs->len; index++) {
        const GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, index);
        outputs[index] = new_layout(&lowering, output->node,
                                    output->feeds == NO_FEED ? ROLE_OUTPUT : ROLE_TENSOR);
        schedule->outputs[index] = outputs[index].buffer;
        claim(&lowering, output->node, outputs[index]);
    }
    /* From the outputs back, so that a concat has its own place before it gives its inputs theirs.
     */
    for (int index = (int)graph->nodes->len - 1; index >= 0; index--)
        if (is_assembled(graph_node(graph, index)) && !of_cache[index] &&
            (schedule->options.tuning & TUNE_IN_PLACE))
            claim_parts(&lowering, graph_node(graph, index));
    GRAPH_EACH_NODE (node, graph) {
        if (is_assembled(node) && !of_cache[node->index])
            assemble(&lowering, node);
        else if (calls[node->index])
            compute(&lowering, node);
    }
    for (guint index = 0; index < graph->outputs->len; index++)
        copy_to(&lowering, g_array_index(graph->outputs, GraphOutput, index).node, &outputs[index]);
    for (guint index = 0; index < graph->inputs->len; index++)
        fetch_once(&lowering, index);
    update_states(&lowering, outputs);
    return wishes_check(schedule->options.plans, schedule->tiles, error);
}
