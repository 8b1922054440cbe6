/* The outer level of a user's kernel: its task, its arrays in OCM, and its loops over items. */
#include "compiler/kernels/custom_code.h"

#include "compiler/kernels/kernels.h"
#include "isa/arithmetic.h"

#include <inttypes.h>

void code_fail(GpnpuCode *code, const char *format, ...) {
    if (code->error)
        return;
    va_list arguments;
    va_start(arguments, format);
    code->error = g_error_new_valist(GPNPU_ERROR, GPNPU_ERROR_INPUT, format, arguments);
    va_end(arguments);
}

const GpnpuMachine *gpnpu_code_machine(const GpnpuCode *code) {
    return code->builder->machine;
}

void gpnpu_code_region(GpnpuCode *code, const char *name) {
    builder_region(code->builder, name);
}

static bool outside_body(GpnpuCode *code, const char *what) {
    if (code->draft)
        code_fail(code, "'%s' belongs outside a body", what);
    return !code->error;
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

static GpnpuArray add_array(GpnpuCode *code, CodeArray array) {
    array.name = g_string_chunk_insert(code->names, array.name);
    g_array_append_val(code->arrays, array);
    return (GpnpuArray){(int)code->arrays->len};
}

const CodeArray *code_array(GpnpuCode *code, GpnpuArray array) {
    if (array.id < 1 || array.id > (int)code->arrays->len)
        code_fail(code, "it uses an array that it has not made");
    return code->error ? NULL : &g_array_index(code->arrays, CodeArray, array.id - 1);
}

static GpnpuArray add_operand(GpnpuCode *code, const char *name, const Operand *operand) {
    return add_array(code, (CodeArray){name, operand->node->format, operand->address,
                                       gpnpu_shape_elements(&operand->shape),
                                       operand == &code->piece->output, NULL});
}

GpnpuArray gpnpu_array_input(GpnpuCode *code, int input) {
    if (input < 0 || input >= code->call->binding->kernel->input_count) {
        code_fail(code, "it has no input %d", input);
        return (GpnpuArray){0};
    }
    g_autofree char *name = g_strdup_printf("input %d", input);
    const Node *node = code->call->inputs[input];
    for (int index = 0; index < code->piece->input_count; index++)
        if (code->piece->inputs[index].node == node)
            return add_operand(code, name, &code->piece->inputs[index]);
    double magnitude = 0;
    for (int64_t index = 0; index < node_elements(node); index++)
        magnitude = fmax(magnitude, fabsf(node->data[index]));
    GpnpuType type = code->call->binding->kernel->input_types[input];
    return gpnpu_array_constant(code, name, gpnpu_format_holding(type, magnitude, 0), node->data,
                                node_elements(node));
}

GpnpuArray gpnpu_array_output(GpnpuCode *code) {
    return add_operand(code, "output", &code->piece->output);
}

GpnpuArray gpnpu_array_scratch(GpnpuCode *code, const char *name, GpnpuFormat format,
                               int64_t count) {
    if (!code_check_format(code, name, &format, count) || !outside_body(code, name))
        return (GpnpuArray){0};
    int64_t address = builder_scratch(code->builder, count * gpnpu_type_bytes(format.type));
    return add_array(code, (CodeArray){name, format, address, count, true, NULL});
}

GpnpuArray gpnpu_array_constant(GpnpuCode *code, const char *name, GpnpuFormat format,
                                const float *values, int64_t count) {
    if (!code_check_format(code, name, &format, count) || !outside_body(code, name))
        return (GpnpuArray){0};
    if (!values) {
        code_fail(code, "constant '%s' has no values", name);
        return (GpnpuArray){0};
    }
    int64_t element_bytes = gpnpu_type_bytes(format.type);
    int32_t *words = g_new(int32_t, (size_t)count);
    g_autofree uint8_t *bytes = g_malloc((size_t)(count * element_bytes));
    for (int64_t index = 0; index < count; index++) {
        words[index] = gpnpu_format_encode(&format, values[index]);
        isa_store_element(bytes + index * element_bytes, format.type, words[index]);
    }
    int64_t address = builder_constant(code->builder, bytes, count * element_bytes);
    return add_array(code, (CodeArray){name, format, address, count, false, words});
}

double gpnpu_array_magnitude(GpnpuCode *code, GpnpuArray array) {
    const CodeArray *known = code_array(code, array);
    return known ? format_magnitude(&known->format) : 1;
}

typedef struct {
    int64_t start, end;
} Span;

/* The addresses that a stream touches, over all items. */
static Span stream_span(const Tiles *tiles, const Stream *stream) {
    Span span = {stream->address,
                 stream->address + stream->window * gpnpu_type_bytes(stream->type)};
    for (int axis = 0; axis < tiles->rank; axis++) {
        int64_t reach = (tiles->extents[axis] - 1) * stream->stride_bytes[axis];
        *(reach < 0 ? &span.start : &span.end) += reach;
    }
    return span;
}

static bool items_overlap(const Tiles *tiles, const Stream *stream) {
    int nearer = ABS(stream->stride_bytes[1]) < ABS(stream->stride_bytes[0]);
    int64_t covered = stream->window * gpnpu_type_bytes(stream->type);
    for (int turn = 0; turn < 2; turn++) {
        int axis = turn ? 1 - nearer : nearer;
        if (tiles->extents[axis] > 1 && ABS(stream->stride_bytes[axis]) < covered)
            return true;
        covered += (tiles->extents[axis] - 1) * ABS(stream->stride_bytes[axis]);
    }
    return false;
}

static bool is_modest(int64_t number) {
    return number >= -GRAPH_MAX_ELEMENTS && number <= GRAPH_MAX_ELEMENTS;
}

static void add_window(GpnpuCode *code, Tiles *tiles, const GpnpuWindow *window) {
    const CodeArray *array = code_array(code, window->array);
    if (!array)
        return;
    if (!is_modest(window->first) || !is_modest(window->row_step) ||
        !is_modest(window->column_step) || !is_modest(window->length) || window->length < 0) {
        code_fail(code, "a window of '%s' has an impossible size or step", array->name);
        return;
    }
    int64_t bytes = gpnpu_type_bytes(array->format.type);
    Stream *stream = &tiles->streams[tiles->stream_count++];
    *stream = (Stream){array->name,
                       array->format.type,
                       window->written,
                       array->address + window->first * bytes,
                       {window->row_step * bytes, window->column_step * bytes},
                       MAX(window->length, 1)};
    Span span = stream_span(tiles, stream);
    if (span.start < array->address || span.end > array->address + array->count * bytes)
        code_fail(code,
                  "the windows of '%s' cover elements %" PRId64 " to %" PRId64
                  ", but it has %" PRId64,
                  array->name, (span.start - array->address) / bytes,
                  (span.end - array->address) / bytes - 1, array->count);
    if (window->written && !array->writable)
        code_fail(code, "'%s' cannot be written", array->name);
    if (window->written && items_overlap(tiles, stream))
        code_fail(code, "the windows written to '%s' overlap", array->name);
}

/* Spans are compared within one array only: while a task is measured, different ones may overlap.
 * It is known by its name, since each call of gpnpu_array_output gives another handle. */
static void check_reads_apart(GpnpuCode *code, const Tiles *tiles) {
    for (int first = 0; first < tiles->stream_count; first++) {
        for (int second = 0; second < tiles->stream_count; second++) {
            const Stream *written = &tiles->streams[first];
            const Stream *read = &tiles->streams[second];
            Span one = stream_span(tiles, written);
            Span other = stream_span(tiles, read);
            if (written->written && !read->written && g_str_equal(written->name, read->name) &&
                one.start < other.end && other.start < one.end)
                code_fail(code, "one gpnpu_for_each both reads and writes a part of '%s'",
                          read->name);
        }
    }
}

typedef struct {
    GpnpuCode *code;
    const GpnpuItems *items;
} Visit;

static void visit_item(Walk *walk, void *user) {
    const Visit *visit = user;
    code_write_body(visit->code, walk, visit->items);
}

void gpnpu_for_each(GpnpuCode *code, const GpnpuItems *items) {
    if (!items->body || items->rows < 0 || items->columns < 0 || !is_modest(items->rows) ||
        !is_modest(items->columns))
        code_fail(code, "gpnpu_for_each needs a body and a possible number of items");
    if (!outside_body(code, "gpnpu_for_each"))
        return;
    Tiles tiles = {.rank = 2,
                   .item_rank = 2,
                   .extents = {MAX(items->rows, 1), MAX(items->columns, 1)},
                   .body = visit_item,
                   .user = &(Visit){code, items},
                   .on_grid = items->on_grid};
    bool writes = false;
    for (int index = 0; index < GPNPU_KERNEL_MAX_WINDOWS && items->windows[index].array.id;
         index++) {
        add_window(code, &tiles, &items->windows[index]);
        writes = writes || items->windows[index].written;
    }
    if (!writes)
        code_fail(code, "gpnpu_for_each has no written window");
    check_reads_apart(code, &tiles);
    if (code->error)
        return;
    if (!items->on_grid)
        tiles_simplify(&tiles);
    tiles_emit(code->builder, &tiles);
}

static void clear_array(void *array) {
    g_free(((CodeArray *)array)->words);
}

static void custom_emit(Builder *builder, const Task *piece) {
    GpnpuCall call = custom_call_of(piece->output.node);
    g_autoptr(GStringChunk) names = g_string_chunk_new(256);
    g_autoptr(GArray) arrays = g_array_new(FALSE, FALSE, sizeof(CodeArray));
    g_array_set_clear_func(arrays, clear_array);
    GpnpuCode code = {
        .builder = builder, .piece = piece, .call = &call, .names = names, .arrays = arrays};
    if (code_check_format(&code, "output", &piece->output.node->format, 1))
        call.binding->kernel->device(&code, &call);
    /* What the builder ran out of may only follow from the kernel's mistake. */
    if (code.error) {
        g_clear_error(&builder->error);
        builder->error = code.error;
    }
    g_prefix_error(&builder->error, "kernel %s: ", call.binding->call.name);
}

static Work custom_work(const Task *task) {
    return (Work){.alu_operations = gpnpu_shape_elements(&task->output.shape)};
}

Task *custom_task(const Arithmetic *arithmetic, const Node *node) {
    static const Kernel kernel = {"custom", custom_emit, custom_work, NULL};
    Task *task = task_new(arithmetic, &kernel, &node, 1);
    task->space.rank = 0;
    task->output.dense = true;
    for (int axis = 0; axis < node->shape.rank; axis++)
        task->output.follows[axis] = OPERAND_WHOLE;
    for (int input = 0; input < node->input_count; input++)
        if (node->inputs[input]->operation != OP_CONSTANT)
            task_add_input(task, node->inputs[input], 0)->dense = true;
    return task;
}
