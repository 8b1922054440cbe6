/* Making, narrowing and naming kernel calls. */
#include "compiler/tile/call.h"

#include "compiler/graph/view.h"
#include "isa/integer.h"

#include <string.h>

static Operand operand_of(const Node *node, int following) {
    Operand operand = {.node = node, .shape = node->shape};
    for (int axis = 0; axis < node->shape.rank; axis++) {
        operand.follows[axis] = axis < following ? axis : OPERAND_WHOLE;
        operand.step[axis] = 1;
    }
    return operand;
}

KernelCall *call_new(const Arithmetic *arithmetic, const Kernel *kernel, const Node *const *nodes,
                     int count, const Node *result) {
    KernelCall *call = g_new(KernelCall, 1);
    *call = (KernelCall){.kernel = kernel,
                         .arithmetic = arithmetic,
                         .nodes = g_ptr_array_new(),
                         .whole = call,
                         .box.shape = result->shape,
                         .output = operand_of(result, result->shape.rank),
                         .stores = true};
    for (int index = 0; index < count; index++)
        g_ptr_array_add(call->nodes, (Node *)nodes[index]);
    return call;
}

Operand *call_add_input(KernelCall *call, const Node *node, int following) {
    g_assert(call->input_count < CALL_MAX_INPUTS);
    Operand *operand = &call->inputs[call->input_count++];
    *operand = operand_of(node, following);
    return operand;
}

void call_free(KernelCall *call) {
    if (call->whole == call) {
        if (call->kernel->free_details)
            call->kernel->free_details(call->details);
        g_ptr_array_unref(call->nodes);
    }
    g_free(call);
}

void box_take_part(Box *box, int axis, int64_t part, int64_t parts) {
    int64_t extent = box->shape.extents[axis];
    int64_t first = divide_up(extent * part, parts);
    box->origin[axis] += first;
    box->shape.extents[axis] = divide_up(extent * (part + 1), parts) - first;
}

static void narrow_operand(Operand *operand, const Box *from, const Box *to) {
    for (int axis = 0; axis < operand->shape.rank; axis++) {
        int followed = operand->follows[axis];
        if (followed == OPERAND_WHOLE || followed >= from->shape.rank)
            continue;
        operand->view.offset += (to->origin[followed] - from->origin[followed]) *
                                operand->step[axis] * operand->view.strides[axis];
        operand->shape.extents[axis] -=
            (from->shape.extents[followed] - to->shape.extents[followed]) * operand->step[axis];
    }
}

KernelCall call_narrow(const KernelCall *call, const Box *box) {
    KernelCall narrow = *call;
    narrow.box = *box;
    for (int index = 0; index <= call->input_count; index++)
        narrow_operand(call_operand(&narrow, index), &call->box, box);
    return narrow;
}

/* The first of the model's nodes that it stands for, as exporters name it but for the slash.
 * TensorFlow's converters join the names of all that they fused with semicolons. */
static void append_node_name(GString *name, const Node *node) {
    const char *source = node->source && node->source[0] ? node->source : node->name;
    source += source[0] == '/' && source[1] != '\0';
    g_string_append_len(name, source, (gssize)strcspn(source, source[0] == ';' ? "\n" : "\n;"));
}

char *call_name(const KernelCall *call) {
    GString *name = g_string_new(NULL);
    if (!call_is_product(call)) {
        append_node_name(name, call_node(call, call->nodes->len - 1));
        return g_string_free(g_string_append(name, call_is_copy(call) ? ":copy" : ""), FALSE);
    }
    for (guint index = 0; index < call->nodes->len; index++) {
        if (node_is_product(call_node(call, index)))
            append_node_name(g_string_append(name, index ? "+" : ""), call_node(call, index));
    }
    return g_string_free(name, FALSE);
}

bool call_blame(const KernelCall *call, GError **error) {
    g_autofree char *name = call_name(call);
    g_prefix_error(error, "node '%s' (kernel %s): ", name, call->kernel->name);
    return false;
}

Span operand_span(const Operand *operand) {
    Span span = {0};
    view_bounds(&operand->shape, &operand->view, &span.start, &span.end);
    span.end += operand_element_bytes(operand);
    return span;
}

Span call_span_of(const KernelCall *call, const Buffer *buffer) {
    Span span = {0};
    for (const Operand *input = call->inputs; input < call->inputs + call->input_count; input++) {
        if (input->buffer != buffer)
            continue;
        Span own = operand_span(input);
        span = span.end ? (Span){MIN(span.start, own.start), MAX(span.end, own.end)} : own;
    }
    return span;
}

bool operands_coincide(const Operand *one, const Operand *other) {
    return one->buffer == other->buffer && one->view.offset == other->view.offset &&
           one->node->format.type == other->node->format.type &&
           gpnpu_shape_equal(&one->shape, &other->shape) &&
           view_same_strides(&one->shape, &one->view, &other->view);
}

View view_in_bytes(View view, const Node *node) {
    int element_bytes = gpnpu_type_bytes(node->format.type);
    view.offset *= element_bytes;
    for (int axis = 0; axis < node->shape.rank; axis++)
        view.strides[axis] *= element_bytes;
    return view;
}
