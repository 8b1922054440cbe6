/* Branches and loops. A loop is unrolled, so how often it may run must be known. */
#include "compiler/import/onnx/rewrite.h"

/* What a loop's body has put out so far, for each of the outputs that gather its steps. */
typedef struct {
    int count;
    GPtrArray **steps;
} Trails;

static Trails trails_new(const Call *call, int carried_count) {
    if (carried_count < 0 || carried_count > call->output_count)
        CALL_INVALID(call, "it needs an output for each value that it carries");
    Trails trails = {call->output_count - carried_count, NULL};
    trails.steps = importer_scratch(call->importer, trails.count, sizeof(GPtrArray *));
    for (int index = 0; index < trails.count; index++)
        trails.steps[index] = arena_list(call->importer->arena);
    return trails;
}

static void trails_extend(Trails trails, Value *const *results) {
    for (int index = 0; index < trails.count; index++)
        g_ptr_array_add(trails.steps[index], value_unsqueeze(results[index], 0));
}

/* The entry of an attribute that has one for each scanned input or output, and is 0 by default. */
static int64_t entry_of(const Call *call, const char *name, int index) {
    Integers list = call_integers(call, name, NO_INPUT);
    return index < list.count ? list.values[index] : 0;
}

static Value *finish(Call *call, Value *const *carried, Trails trails) {
    int carried_count = call->output_count - trails.count;
    memcpy(call->outputs, carried, (size_t)carried_count * sizeof(Value *));
    for (int index = 0; index < trails.count; index++) {
        const GPtrArray *steps = trails.steps[index];
        if (steps->len == 0)
            CALL_UNSUPPORTED(call, "it gathers the results of no steps at all");
        Value *all = value_concat(0, steps->len, (Value *const *)steps->pdata);
        if (entry_of(call, "scan_output_directions", index))
            all = call_slice(call, all, 0, -1, INT64_MIN, -1);
        int axis = call_axis(call, entry_of(call, "scan_output_axes", index), all->shape.rank);
        call->outputs[carried_count + index] = value_move_axis(all, 0, axis);
    }
    return call->outputs[0];
}

static Value *keep_unless_going(const Call *call, const Value *going, Value *next,
                                const Value *last) {
    if (value_is_constant(going))
        return next;
    if (!gpnpu_shape_equal(&next->shape, &last->shape))
        CALL_UNSUPPORTED(call, "a value changes its shape, and the input decides when it ends");
    return value_select(going, next, last);
}

/* Where the input decides when it ends, every step is computed, and those too many are dropped. */
static Value *rewrite_loop(Call *call) {
    enum { STEP, CONDITION, FIRST_CARRIED };
    int count = MAX(call->input_count, FIRST_CARRIED);
    Trails trails = trails_new(call, count - FIRST_CARRIED);
    bool is_counted = call_optional(call, STEP);
    int64_t most = is_counted ? call_input_integer(call, STEP) : INT64_MAX;
    Value **arguments = importer_scratch(call->importer, count, sizeof(Value *));
    for (int index = FIRST_CARRIED; index < count; index++)
        arguments[index] = call_input(call, index);
    Value *going = call_optional(call, CONDITION)
                       ? value_reshape(call_input(call, CONDITION), SHAPE_SCALAR)
                       : value_scalar(call->importer, ELEMENT_BOOL, 1);
    for (int64_t step = 0; step < most; step++) {
        bool must_know = trails.count > 0 || most > IMPORT_MAX_NODES;
        if ((must_know || value_is_constant(going)) && !value_integers(going)[0])
            break;
        arguments[STEP] = value_from_integers(call->importer, SHAPE_SCALAR, &step);
        arguments[CONDITION] = value_scalar(call->importer, ELEMENT_BOOL, 1);
        Value **results = call_subgraph(call, "body", count, arguments, 1 + call->output_count);
        for (int index = FIRST_CARRIED; index < count; index++)
            arguments[index] = keep_unless_going(call, going, results[index - 1], arguments[index]);
        trails_extend(trails, results + count - 1);
        if (call_optional(call, CONDITION) || !is_counted)
            going = value_binary(MAP_MIN, going, value_reshape(results[0], SHAPE_SCALAR));
    }
    return finish(call, arguments + FIRST_CARRIED, trails);
}

static Value *rewrite_scan(Call *call) {
    if (call->opset < 9)
        CALL_UNSUPPORTED(call, "its form before opset 9 is not supported");
    int scanned_count =
        (int)call_bounded(call, "num_scan_inputs", call_integer(call, "num_scan_inputs", 0), 1);
    int carried_count = call->input_count - scanned_count;
    Trails trails = trails_new(call, carried_count);
    Value **scanned = importer_scratch(call->importer, scanned_count, sizeof(Value *));
    for (int index = 0; index < scanned_count; index++) {
        Value *x = call_input(call, carried_count + index);
        x = value_move_axis(
            x, call_axis(call, entry_of(call, "scan_input_axes", index), x->shape.rank), 0);
        scanned[index] = entry_of(call, "scan_input_directions", index)
                             ? call_slice(call, x, 0, -1, INT64_MIN, -1)
                             : x;
        if (x->shape.extents[0] != scanned[0]->shape.extents[0])
            CALL_INVALID(call, "its sequences differ in length");
    }
    Value **arguments = call->inputs;
    for (int64_t step = 0; step < scanned[0]->shape.extents[0]; step++) {
        for (int index = 0; index < scanned_count; index++)
            arguments[carried_count + index] = value_pick(scanned[index], 0, step);
        Value **results =
            call_subgraph(call, "body", call->input_count, arguments, call->output_count);
        memcpy(arguments, results, (size_t)carried_count * sizeof(Value *));
        trails_extend(trails, results + carried_count);
    }
    return finish(call, arguments, trails);
}

const Operator onnx_control_operators[] = {
    /* It has no rewrite, since the walk itself may have to freeze the condition. */
    {"If", NULL, 0, "else_branch then_branch",
     "A known condition, or else branches of the same shapes, which then both run."},
    {"Loop", rewrite_loop, 0, "body",
     "Unrolled. A known count or condition; a known condition where it gathers its steps."},
    {"Scan", rewrite_scan, 0,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     "Unrolled. From opset 9."},
    {0},
};
