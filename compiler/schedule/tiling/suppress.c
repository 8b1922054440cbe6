/* Suppressing boxes is one routine of the control core. It cannot be cut, and needs its operands
 * whole and dense. */
#include "compiler/kernels/suppress.h"
#include "compiler/schedule/tiling/kernels.h"
#include "compiler/schedule/tiling/tiler.h"

static void add_parameter(Body *body, Use use, int64_t bytes) {
    int number = SUPPRESS_FIRST_ADDRESS_REGISTER + body->parameter_count;
    body->parameters[body->parameter_count++] = (Parameter){number, use, 0, bytes};
}

static void tile_suppress(Tiler *tiler, const KernelCall *call) {
    const Node *node = call->output.node;
    Body *body = body_new("suppress");
    Place arguments[CALL_MAX_INPUTS + 2];
    for (int index = 0; index <= call->input_count; index++) {
        const Operand *operand = call_operand(call, index);
        arguments[index] = place_of(operand);
        add_parameter(body, operand == &call->output ? USE_BOTH : USE_READS,
                      node_elements(operand->node) * operand_element_bytes(operand));
    }
    arguments[body->parameter_count] = place_at(tiler_scratch(tiler, suppress_scratch_bytes(node)));
    add_parameter(body, USE_BOTH, suppress_scratch_bytes(node));
    g_autoptr(GArray) routine = suppress_routine(node);
    for (guint index = 0; index < routine->len; index++)
        g_array_append_vals(
            body->items, &(Item){.instruction = g_array_index(routine, IsaInstruction, index)}, 1);
    body->hidden_cycles = suppress_cycles(node);
    body_measure(tiler->machine, body);
    tiler_call(tiler, tile_program_body(tiler->program, body), arguments);
}

KernelCall *suppress_call(const Arithmetic *arithmetic, const Node *node) {
    static const Kernel kernel = {"suppress", tile_suppress, NULL, NULL};
    KernelCall *call = call_new(arithmetic, &kernel, &node, 1, node);
    call->box.shape.rank = 0;
    call->output.dense = true;
    call->output.follows[0] = OPERAND_WHOLE;
    for (int input = 0; input < node->input_count; input++)
        call_add_input(call, node->inputs[input], 0)->dense = true;
    return call;
}
