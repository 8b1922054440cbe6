/* Hands a rewrite its inputs and attributes, checked. */
#include "compiler/import/call.h"

#include <inttypes.h>

void call_warn(const Call *call, const char *text) {
    g_ptr_array_add(call->importer->warnings,
                    arena_printf(call->importer->arena, "node '%s' (%s): %s", call->name,
                                 call->row->type, text));
}

Value *call_optional(const Call *call, int index) {
    return index >= 0 && index < call->input_count ? call->inputs[index] : NULL;
}

Value *call_input(const Call *call, int index) {
    Value *input = call_optional(call, index);
    if (!input)
        CALL_INVALID(call, "input %d is missing", index + 1);
    return input;
}

Value *call_input_of_rank(const Call *call, int index, int least, int most) {
    Value *input = call_input(call, index);
    if (input->shape.rank < least || input->shape.rank > most)
        CALL_INVALID(call, "input %d, of %s, has too %s axes", index + 1,
                     importer_shape_text(call->importer, &input->shape),
                     input->shape.rank < least ? "few" : "many");
    return input;
}

static Value *single_number(const Call *call, int index) {
    Value *input = call_input(call, index);
    if (value_elements(input) != 1)
        CALL_INVALID(call, "input %d must be one number", index + 1);
    return input;
}

int64_t call_input_integer(const Call *call, int index) {
    return value_integers(single_number(call, index))[0];
}

float call_input_real(const Call *call, int index) {
    return value_reals(single_number(call, index))[0];
}

GpnpuShape call_input_shape(const Call *call, int index) {
    const Value *input = call_input(call, index);
    const int64_t *extents = value_integers(input);
    GpnpuShape shape = {0};
    for (int64_t axis = 0; axis < value_elements(input); axis++)
        importer_append_axis(call->importer, &shape, extents[axis]);
    return shape;
}

bool call_wants(const Call *call, int output) {
    return output < call->output_count && call->wanted[output];
}

void call_set_output(Call *call, int output, Value *value) {
    if (output < call->output_count)
        call->outputs[output] = value;
}

Value *value_from_attribute(Importer *importer, const Attribute *attribute) {
    if (attribute->tensor)
        return value_from_tensor(importer, attribute->tensor);
    if (attribute->integers)
        return value_from_integers(importer, SHAPE(attribute->integers->len),
                                   (const void *)attribute->integers->data);
    if (attribute->reals)
        return value_from_reals(importer, SHAPE(attribute->reals->len),
                                (const void *)attribute->reals->data);
    return value_from_reals(importer, SHAPE_SCALAR, &attribute->real);
}

const Attribute *call_attribute(const Call *call, const char *name) {
    for (guint index = 0; index < call->attributes->len; index++) {
        const Attribute *attribute = call->attributes->pdata[index];
        if (g_str_equal(attribute->name, name))
            return attribute;
    }
    return NULL;
}

int64_t call_integer(const Call *call, const char *name, int64_t fallback) {
    const Attribute *attribute = call_attribute(call, name);
    return attribute ? attribute->integer : fallback;
}

float call_real(const Call *call, const char *name, float fallback) {
    const Attribute *attribute = call_attribute(call, name);
    return attribute ? attribute->real : fallback;
}

int call_choice(const Call *call, const char *name, const char *const *choices) {
    const Attribute *attribute = call_attribute(call, name);
    if (!attribute || !attribute->text || !*attribute->text)
        return 0;
    for (int choice = 0; choices[choice]; choice++)
        if (g_str_equal(choices[choice], attribute->text))
            return choice;
    CALL_UNSUPPORTED(call, "%s '%s' is not supported", name, attribute->text);
}

ElementType call_type(const Call *call, const char *name, ElementType fallback) {
    int64_t type = call_integer(call, name, ELEMENT_UNDEFINED);
    if (type == ELEMENT_UNDEFINED)
        type = fallback;
    if (element_info(type)->bits == 0 || type == ELEMENT_BFLOAT16)
        CALL_UNSUPPORTED(call, "results of type %s are not supported", element_info(type)->name);
    return (ElementType)type;
}

Integers call_integers(const Call *call, const char *name, int index) {
    const Attribute *attribute = name ? call_attribute(call, name) : NULL;
    if (attribute && attribute->integers)
        return (Integers){attribute->integers->len, (const void *)attribute->integers->data};
    const Value *input = call_optional(call, index);
    return input ? (Integers){value_elements(input), value_integers(input)} : (Integers){0};
}

int64_t call_bounded(const Call *call, const char *what, int64_t number, int64_t least) {
    if (number < least || number > IMPORT_MAX_ELEMENTS)
        CALL_INVALID(call, "%s is %" PRId64 ", outside the limits of %" PRId64 " and %d", what,
                     number, least, IMPORT_MAX_ELEMENTS);
    return number;
}

int call_axis(const Call *call, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank)
        CALL_INVALID(call, "there is no axis %" PRId64 " among %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

int call_axes(const Call *call, Integers list, int rank, int *axes) {
    int64_t count = list.values ? list.count : rank;
    unsigned seen = 0;
    for (int index = 0; index < count; index++) {
        int axis = list.values ? call_axis(call, list.values[index], rank) : index;
        if (seen >> axis & 1)
            CALL_INVALID(call, "axis %d is named twice", axis);
        seen |= 1U << axis;
        axes[index] = axis;
    }
    return (int)count;
}

unsigned call_axis_set(const Call *call, Integers list, int rank) {
    int axes[GPNPU_MAX_RANK];
    unsigned set = 0;
    for (int index = call_axes(call, list, rank, axes); index-- > 0;)
        set |= 1U << axes[index];
    return set;
}

const Operator *operator_among(const Operator *rows, const char *type) {
    for (const Operator *row = rows; row->type; row++)
        if (g_str_equal(row->type, type))
            return row;
    return NULL;
}

bool operator_has_attribute(const Operator *row, const char *name) {
    g_auto(GStrv) names = g_strsplit_set(row->attributes, " :", 0);
    return g_strv_contains((const char *const *)names, name);
}
