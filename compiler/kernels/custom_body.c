/* The body of a user's kernel: its buffers, loops and variables.
 * Every index is known when compiling, up to the sliding of loops, so all are checked then. */
#include "compiler/kernels/custom_code.h"

#include <inttypes.h>
#include <math.h>

static const int32_t VARIABLE_STEPS = 1 << 30;

void code_fail(GpnpuCode *code, const char *format, ...) {
    if (code->error)
        return;
    va_list arguments;
    va_start(arguments, format);
    code->error = g_error_new_valist(GPNPU_ERROR, GPNPU_ERROR_INPUT, format, arguments);
    va_end(arguments);
}

bool code_check_format(GpnpuCode *code, const char *name, const GpnpuFormat *format,
                       int64_t count) {
    if (!name)
        code_fail(code, "an array or buffer has no name");
    GpnpuFormat whole = gpnpu_format_plain(MIN((unsigned)format->type, GPNPU_I32), 1);
    if (whole.type != format->type || !isnormal(format->scale) || format->scale < 0 ||
        format->low > format->high || format->low < whole.low || format->high > whole.high)
        code_fail(code, "'%s' has no valid format", name);
    if (count < 1 || count > GRAPH_MAX_ELEMENTS)
        code_fail(code, "'%s' cannot have %" PRId64 " elements", name, count);
    return !code->error;
}

const CodeArray *code_array(GpnpuCode *code, GpnpuArray array) {
    if (array.id < 1 || array.id > (int)code->arrays->len)
        code_fail(code, "it uses an array that it has not made");
    return code->error ? NULL : &g_array_index(code->arrays, CodeArray, array.id - 1);
}

/* Whether a body is being written, and nothing has gone wrong. */
static bool code_in_body(GpnpuCode *code) {
    if (!code->builder)
        code_fail(code, "values and buffers belong inside the body of a gpnpu_for_each");
    return !code->error;
}

GpnpuValue code_value(GpnpuCode *code, Fixed fixed) {
    if (!code_in_body(code))
        return (GpnpuValue){0};
    g_array_append_val(code->values, fixed);
    return (GpnpuValue){code->ids_before + (int)code->values->len};
}

/* Returns the index for an id, or -1 after a mistake. */
static int index_in(GpnpuCode *code, const GArray *list, int id, const char *kind) {
    if (code_in_body(code) && (id <= code->ids_before || id > code->ids_before + (int)list->len))
        code_fail(code, "it uses a %s that is not of this body", kind);
    return code->error ? -1 : id - code->ids_before - 1;
}

Fixed code_fixed(GpnpuCode *code, GpnpuValue value) {
    int index = index_in(code, code->values, value.id, "value");
    return index < 0 ? fixed_constant(1) : g_array_index(code->values, Fixed, index);
}

static CodeBuffer *buffer_of(GpnpuCode *code, GpnpuBuffer buffer) {
    int index = index_in(code, code->buffers, buffer.id, "buffer");
    return index < 0 ? NULL : &g_array_index(code->buffers, CodeBuffer, index);
}

static void forget_touches(CodeBuffer *buffer, int depth) {
    buffer->least[depth] = INT32_MAX;
    buffer->greatest[depth] = INT32_MIN;
}

static GpnpuBuffer add_buffer(GpnpuCode *code, CodeArray array, Cursor cursor, bool broadcast) {
    CodeBuffer buffer = {.array = array, .broadcast = broadcast, .cursor = cursor};
    forget_touches(&buffer, 0);
    g_array_append_val(code->buffers, buffer);
    return (GpnpuBuffer){code->ids_before + (int)code->buffers->len};
}

static GpnpuBuffer add_buffer_at(GpnpuCode *code, CodeArray array, bool broadcast) {
    if (code->depth) {
        code_fail(code, "buffer '%s' belongs outside loops", array.name);
        return (GpnpuBuffer){0};
    }
    Extra extra = {array.name, array.start, array.count * gpnpu_type_bytes(array.format.type)};
    int start = walk_extra(code->walk, extra);
    Cursor cursor = {builder_take_x(code->builder), 0};
    builder_add(code->builder, cursor.pointer, start, 0);
    return add_buffer(code, array, cursor, broadcast);
}

GpnpuBuffer gpnpu_buffer_local(GpnpuCode *code, const char *name, GpnpuFormat format,
                               int64_t count) {
    if (!code_in_body(code) || !code_check_format(code, name, &format, count))
        return (GpnpuBuffer){0};
    return add_buffer_at(code, (CodeArray){g_intern_string(name), format, {0}, count, true, NULL},
                         false);
}

GpnpuBuffer gpnpu_buffer_broadcast(GpnpuCode *code, GpnpuArray array) {
    const CodeArray *known = code_in_body(code) ? code_array(code, array) : NULL;
    return known ? add_buffer_at(code, *known, true) : (GpnpuBuffer){0};
}

static void check_touches(GpnpuCode *code, const CodeBuffer *buffer) {
    int64_t least = buffer->least[code->depth];
    int64_t greatest = buffer->greatest[code->depth];
    if (least < 0 || greatest >= buffer->array.count)
        code_fail(code, "index %" PRId64 " is outside buffer '%s' of %" PRId64 " elements",
                  least < 0 ? least : greatest, buffer->array.name, buffer->array.count);
}

/* The buffer, if `count` elements from `index` on lie in it on the first turn of every loop. */
static CodeBuffer *touch(GpnpuCode *code, GpnpuBuffer handle, int64_t index, int64_t count) {
    CodeBuffer *buffer = buffer_of(code, handle);
    if (!buffer)
        return NULL;
    int depth = code->depth;
    int64_t first = buffer->slid[depth] + CLAMP(index, INT32_MIN, INT32_MAX);
    buffer->least[depth] = MIN(buffer->least[depth], first);
    buffer->greatest[depth] = MAX(buffer->greatest[depth], first + count - 1);
    check_touches(code, buffer);
    return code->error ? NULL : buffer;
}

static IsaOperand element_of(const CodeBuffer *buffer, int64_t index) {
    GpnpuType type = buffer->array.format.type;
    return cursor_at(&buffer->cursor, type, index * gpnpu_type_bytes(type));
}

/* Points the bus at `count` elements, unless it is there already. */
static IsaOperand bus_elements(GpnpuCode *code, GpnpuBuffer handle, int64_t index, int64_t count) {
    const CodeBuffer *buffer = buffer_of(code, handle);
    int64_t position = buffer->slid[code->depth] + index;
    if (code->bus_buffer != handle.id || code->bus_index != position)
        builder_seek(code->builder, buffer->cursor.pointer, element_of(buffer, index).value);
    code->bus_buffer = handle.id;
    code->bus_index = position + count;
    return isa_bus(buffer->array.format.type);
}

/* A local buffer or a written window starts with whatever was in the LRM before. */
static bool has_contents(GpnpuCode *code, const CodeBuffer *buffer) {
    if (buffer->array.writable && !buffer->broadcast && !buffer->stored)
        code_fail(code, "it reads buffer '%s' before it stores anything there", buffer->array.name);
    return !code->error;
}

GpnpuValue gpnpu_load(GpnpuCode *code, GpnpuBuffer buffer, int64_t index) {
    const CodeBuffer *known = touch(code, buffer, index, 1);
    if (!known || !has_contents(code, known))
        return (GpnpuValue){0};
    IsaOperand source =
        known->broadcast ? bus_elements(code, buffer, index, 1) : element_of(known, index);
    return code_value(code,
                      fixed_stored(builder_read(code->builder, source), &known->array.format));
}

static bool is_in_lrm(GpnpuCode *code, const CodeBuffer *buffer) {
    if (buffer && buffer->broadcast)
        code_fail(code, "buffer '%s' is a broadcast, where one in a PE is needed",
                  buffer->array.name);
    return !code->error;
}

GpnpuValue gpnpu_look_up(GpnpuCode *code, GpnpuBuffer buffer, GpnpuValue index) {
    Fixed wanted = code_fixed(code, index);
    const CodeBuffer *known = buffer_of(code, buffer);
    if (!known || !is_in_lrm(code, known) || !has_contents(code, known) ||
        !touch(code, buffer, 0, known->array.count))
        return (GpnpuValue){0};
    const GpnpuFormat *format = &known->array.format;
    GpnpuFormat indices = {GPNPU_I32, 1, 0, 0, (int32_t)known->array.count - 1};
    Value offset = alu_with(code->alu, ISA_VMUL, fixed_in_format(code->alu, wanted, &indices).value,
                            gpnpu_type_bytes(format->type));
    return code_value(
        code,
        fixed_stored(builder_look_up(code->builder, element_of(known, 0), offset, 1), format));
}

void gpnpu_store(GpnpuCode *code, GpnpuBuffer buffer, int64_t index, GpnpuValue value) {
    Fixed stored = code_fixed(code, value);
    CodeBuffer *known = touch(code, buffer, index, 1);
    if (!known || !is_in_lrm(code, known))
        return;
    known->stored = true;
    if (!known->array.writable)
        code_fail(code, "the window of '%s' is not a written one", known->array.name);
    /* A kernel's own clamps are its own affair, and only what it stores to its output is watched.
     */
    if (known->array.start.buffer == code->kernel_call->output.buffer)
        code->alu->subject =
            arithmetic_subject(code->kernel_call->arithmetic, code->kernel_call->output.node);
    builder_write(code->builder, element_of(known, index),
                  fixed_in_format(code->alu, stored, &known->array.format).value);
    code->alu->subject = (Subject){0};
}

/* The greatest sum of magnitudes of `count` words, from `index` on or, in a loop, anywhere. */
static double greatest_weight(const GpnpuCode *code, const CodeArray *array, int64_t index,
                              int count) {
    if (!array->words)
        return count * fixed_word_magnitude(fixed_stored((Value){0}, &array->format));
    int64_t first = code->depth ? 0 : index;
    int64_t end = code->depth ? array->count : index + count;
    int64_t sum = 0, greatest = 0;
    for (int64_t last = first; last < end; last++) {
        sum +=
            abs(array->words[last]) - (last - count >= first ? abs(array->words[last - count]) : 0);
        greatest = MAX(greatest, sum);
    }
    return (double)greatest;
}

static bool can_multiply(GpnpuCode *code, const CodeBuffer *buffer) {
    const GpnpuFormat *format = &buffer->array.format;
    if (format->type == GPNPU_I32 || format->zero_point)
        code_fail(code, "the MACs cannot take buffer '%s': it needs 8 or 16 bits and no zero point",
                  buffer->array.name);
    return !code->error;
}

GpnpuValue gpnpu_dot(GpnpuCode *code, GpnpuBuffer buffer, int64_t index, GpnpuBuffer broadcast,
                     int64_t broadcast_index, int count) {
    if (count < 1 || count > ISA_MAX_RUN)
        code_fail(code, "a dot product has 1 to %d elements, not %d", ISA_MAX_RUN, count);
    const CodeBuffer *local = touch(code, buffer, index, count);
    const CodeBuffer *shared = touch(code, broadcast, broadcast_index, count);
    if (shared && !shared->broadcast)
        code_fail(code, "buffer '%s' is not a broadcast", shared->array.name);
    if (!local || !shared || !is_in_lrm(code, local) || !can_multiply(code, local) ||
        !can_multiply(code, shared) || !has_contents(code, local))
        return (GpnpuValue){0};
    double bound = greatest_weight(code, &shared->array, broadcast_index, count) *
                   fixed_word_magnitude(fixed_stored((Value){0}, &local->array.format));
    if (bound > INT32_MAX) {
        code_fail(code, "the dot product of '%s' and '%s' can overflow 32 bits %.3g times over",
                  local->array.name, shared->array.name, bound / INT32_MAX);
        return (GpnpuValue){0};
    }
    GpnpuType bus_type = bus_elements(code, broadcast, broadcast_index, count).type;
    Value sum = builder_dot(code->builder, (Value){0}, element_of(local, index),
                            (Factor){.type = bus_type}, count);
    return code_value(code, (Fixed){sum, local->array.format.scale * shared->array.format.scale, 0,
                                    -(int32_t)bound, (int32_t)bound});
}

void gpnpu_loop(GpnpuCode *code, int64_t turns) {
    if (code->depth == CODE_MAX_LOOPS || turns < 1 || turns > INT32_MAX)
        code_fail(code, "loops have at least one turn, and nest at most %d deep", CODE_MAX_LOOPS);
    if (!code_in_body(code))
        return;
    int depth = ++code->depth;
    code->turns[depth] = turns;
    code->bus_buffer = 0;
    for (guint index = 0; index < code->buffers->len; index++) {
        CodeBuffer *buffer = &g_array_index(code->buffers, CodeBuffer, index);
        cursor_catch_up(code->builder, &buffer->cursor);
        buffer->slid[depth] = buffer->slid[depth - 1];
        forget_touches(buffer, depth);
    }
    builder_loop(code->builder, turns);
}

void gpnpu_slide(GpnpuCode *code, GpnpuBuffer buffer, int64_t elements) {
    CodeBuffer *known = buffer_of(code, buffer);
    if (!known)
        return;
    if (!code->depth || ABS(elements) > known->array.count) {
        code_fail(code, "buffer '%s' can slide only in a loop, and by at most its length",
                  known->array.name);
        return;
    }
    known->slid[code->depth] += elements;
    known->cursor.lag_bytes += elements * gpnpu_type_bytes(known->array.format.type);
}

static void close_loop(GpnpuCode *code) {
    int depth = code->depth--;
    code->bus_buffer = 0;
    for (guint index = 0; index < code->buffers->len; index++) {
        CodeBuffer *buffer = &g_array_index(code->buffers, CodeBuffer, index);
        int64_t step = buffer->slid[depth] - buffer->slid[depth - 1];
        int64_t reach = step * (code->turns[depth] - 1);
        cursor_catch_up(code->builder, &buffer->cursor);
        buffer->cursor.lag_bytes = -(reach + step) * gpnpu_type_bytes(buffer->array.format.type);
        if (buffer->least[depth] > buffer->greatest[depth])
            continue;
        buffer->least[depth - 1] =
            MIN(buffer->least[depth - 1], buffer->least[depth] + MIN(reach, 0));
        buffer->greatest[depth - 1] =
            MAX(buffer->greatest[depth - 1], buffer->greatest[depth] + MAX(reach, 0));
        check_touches(code, buffer);
    }
    builder_end(code->builder);
}

void gpnpu_loop_end(GpnpuCode *code) {
    if (!code->depth)
        code_fail(code, "gpnpu_loop_end has no loop to end");
    if (code_in_body(code))
        close_loop(code);
}

static GpnpuFormat variable_format(Fixed variable) {
    return (GpnpuFormat){GPNPU_I32, variable.scale, 0, variable.low, variable.high};
}

GpnpuVariable gpnpu_variable(GpnpuCode *code, double magnitude, GpnpuValue initial) {
    Fixed first = code_fixed(code, initial);
    GpnpuFormat format = gpnpu_format_holding(GPNPU_I32, magnitude, VARIABLE_STEPS);
    if (!code_check_format(code, "a variable", &format, 1))
        return (GpnpuVariable){0};
    Value word = builder_variable(code->builder, fixed_in_format(code->alu, first, &format).value);
    return (GpnpuVariable){code_value(code, fixed_stored(word, &format)).id};
}

GpnpuValue gpnpu_get(GpnpuCode *code, GpnpuVariable variable) {
    Fixed copy = code_fixed(code, (GpnpuValue){variable.id});
    copy.value = alu_unary(code->alu, ISA_VMOV, copy.value, 0);
    return code_value(code, copy);
}

void gpnpu_set(GpnpuCode *code, GpnpuVariable variable, GpnpuValue value) {
    Fixed target = code_fixed(code, (GpnpuValue){variable.id});
    Fixed source = code_fixed(code, value);
    GpnpuFormat format = variable_format(target);
    if (!code->error)
        builder_assign(code->builder, target.value,
                       fixed_in_format(code->alu, source, &format).value);
}

void code_write_body(GpnpuCode *code, Walk *walk, const GpnpuItems *given) {
    g_autoptr(GArray) buffers = g_array_new(FALSE, FALSE, sizeof(CodeBuffer));
    g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(Fixed));
    code->walk = walk;
    code->builder = walk->builder;
    code->alu = builder_alu(walk->builder);
    code->on_grid = given->on_grid;
    code->buffers = buffers;
    code->values = values;
    code->bus_buffer = 0;

    GpnpuBuffer windows[GPNPU_KERNEL_MAX_WINDOWS] = {0};
    for (int index = 0; index < walk->items->stream_count; index++) {
        CodeArray array =
            g_array_index(code->arrays, CodeArray, given->windows[index].array.id - 1);
        array.count = walk->items->streams[index].window;
        array.writable = walk->items->streams[index].written;
        windows[index] = add_buffer(code, array, walk->cursors[index], false);
    }
    given->body(code, windows, given->user);
    if (code->depth)
        code_fail(code, "a gpnpu_loop lacks its gpnpu_loop_end");
    while (code->depth)
        close_loop(code);
    for (int index = 0; index < walk->items->stream_count; index++) {
        const CodeBuffer *buffer = &g_array_index(buffers, CodeBuffer, index);
        walk->cursors[index] = buffer->cursor;
        if (buffer->array.writable &&
            (buffer->least[0] > 0 || buffer->greatest[0] < buffer->array.count - 1))
            code_fail(code, "it does not store all of its window of '%s'", buffer->array.name);
    }

    code->ids_before += (int)MAX(buffers->len, values->len);
    code->walk = NULL;
    code->builder = NULL;
    code->alu = NULL;
    code->buffers = code->values = NULL;
}
