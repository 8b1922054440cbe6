/* The outer level of a user's kernel: its call, its arrays in OCM, and its loops over items. */
#include "compiler/kernels/custom_code.h"
#include "compiler/schedule/tiling/item_plan.h"
#include "compiler/schedule/tiling/kernels.h"
#include "isa/arithmetic.h"

#include <inttypes.h>
#include <math.h>

const GpnpuMachine *gpnpu_code_machine(const GpnpuCode *code) {
    return code->tiler->machine;
}

/* The parts of a region follow it, in the order that the kernel first names them. */
static int region_of_part(const Tiler *tiler, const char *name) {
    TileProgram *program = tiler->schedule->tiles;
    const Region *regions = (const Region *)program->regions->data;
    int index = tiler->region + 1;
    for (; index < (int)program->regions->len && regions[index].is_part; index++)
        if (g_str_equal(regions[index].name, name))
            return index;
    Region part = {g_strdup(name), regions[tiler->region].call, .is_part = true};
    return tile_program_region(program, part);
}

void gpnpu_code_region(GpnpuCode *code, const char *name) {
    Tiler *tiler = code->tiler;
    int region = name ? region_of_part(tiler, name) : tiler->region;
    if (code->builder)
        builder_enter_region(code->builder, region);
    else
        statements_add(tiler->lists[0], (Statement){STATEMENT_REGION, .region = region});
}

static bool outside_body(GpnpuCode *code, const char *what) {
    if (code->builder)
        code_fail(code, "'%s' belongs outside a body", what);
    return !code->error;
}

static GpnpuArray add_array(GpnpuCode *code, CodeArray array) {
    array.name = g_intern_string(array.name);
    g_array_append_val(code->arrays, array);
    return (GpnpuArray){(int)code->arrays->len};
}

static GpnpuArray add_operand(GpnpuCode *code, const char *name, const Operand *operand) {
    return add_array(code, (CodeArray){name, operand->node->format,
                                       reference_to(operand->buffer, operand->view.offset),
                                       gpnpu_shape_elements(&operand->shape),
                                       operand == &code->kernel_call->output, NULL});
}

GpnpuArray gpnpu_array_input(GpnpuCode *code, int input) {
    if (input < 0 || input >= code->call->binding->kernel->input_count) {
        code_fail(code, "it has no input %d", input);
        return (GpnpuArray){0};
    }
    g_autofree char *name = g_strdup_printf("input %d", input);
    const Node *node = code->call->inputs[input];
    for (int index = 0; index < code->kernel_call->input_count; index++)
        if (code->kernel_call->inputs[index].node == node)
            return add_operand(code, name, &code->kernel_call->inputs[index]);
    double magnitude = 0;
    for (int64_t index = 0; index < node_elements(node); index++)
        magnitude = fmax(magnitude, fabsf(node->data[index]));
    GpnpuType type = code->call->binding->kernel->input_types[input];
    return gpnpu_array_constant(code, name, gpnpu_format_holding(type, magnitude, 0), node->data,
                                node_elements(node));
}

GpnpuArray gpnpu_array_output(GpnpuCode *code) {
    return add_operand(code, "output", &code->kernel_call->output);
}

GpnpuArray gpnpu_array_scratch(GpnpuCode *code, const char *name, GpnpuFormat format,
                               int64_t count) {
    if (!code_check_format(code, name, &format, count) || !outside_body(code, name))
        return (GpnpuArray){0};
    Reference start = tiler_scratch(code->tiler, count * gpnpu_type_bytes(format.type));
    return add_array(code, (CodeArray){name, format, start, count, true, NULL});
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
    Reference start = tiler_constant(code->tiler, bytes, count * element_bytes);
    return add_array(code, (CodeArray){name, format, start, count, false, words});
}

double gpnpu_array_magnitude(GpnpuCode *code, GpnpuArray array) {
    const CodeArray *known = code_array(code, array);
    return known ? format_magnitude(&known->format) : 1;
}

/* The offsets that a stream touches, over all items. */
static Span stream_span(const Items *items, const Stream *stream) {
    Span span = {stream->start.offset,
                 stream->start.offset + stream->window * gpnpu_type_bytes(stream->type)};
    for (int axis = 0; axis < items->rank; axis++) {
        int64_t reach = (items->extents[axis] - 1) * stream->stride_bytes[axis];
        *(reach < 0 ? &span.start : &span.end) += reach;
    }
    return span;
}

static bool items_overlap(const Items *items, const Stream *stream) {
    int nearer = ABS(stream->stride_bytes[1]) < ABS(stream->stride_bytes[0]);
    int64_t covered = stream->window * gpnpu_type_bytes(stream->type);
    for (int turn = 0; turn < 2; turn++) {
        int axis = turn ? 1 - nearer : nearer;
        if (items->extents[axis] > 1 && ABS(stream->stride_bytes[axis]) < covered)
            return true;
        covered += (items->extents[axis] - 1) * ABS(stream->stride_bytes[axis]);
    }
    return false;
}

static bool is_modest(int64_t number) {
    return number >= -GRAPH_MAX_ELEMENTS && number <= GRAPH_MAX_ELEMENTS;
}

static void add_window(GpnpuCode *code, Items *items, const GpnpuWindow *window) {
    const CodeArray *array = code_array(code, window->array);
    if (!array)
        return;
    if (!is_modest(window->first) || !is_modest(window->row_step) ||
        !is_modest(window->column_step) || !is_modest(window->length) || window->length < 0) {
        code_fail(code, "a window of '%s' has an impossible size or step", array->name);
        return;
    }
    int64_t bytes = gpnpu_type_bytes(array->format.type);
    Stream *stream = &items->streams[items->stream_count++];
    *stream =
        (Stream){array->name,
                 array->format.type,
                 window->written,
                 reference_to(array->start.buffer, array->start.offset + window->first * bytes),
                 {window->row_step * bytes, window->column_step * bytes},
                 MAX(window->length, 1)};
    Span span = stream_span(items, stream);
    if (span.start < array->start.offset || span.end > array->start.offset + array->count * bytes)
        code_fail(code,
                  "the windows of '%s' cover elements %" PRId64 " to %" PRId64
                  ", but it has %" PRId64,
                  array->name, (span.start - array->start.offset) / bytes,
                  (span.end - array->start.offset) / bytes - 1, array->count);
    if (window->written && !array->writable)
        code_fail(code, "'%s' cannot be written", array->name);
    if (window->written && items_overlap(items, stream))
        code_fail(code, "the windows written to '%s' overlap", array->name);
}

static void check_reads_apart(GpnpuCode *code, const Items *items) {
    for (int first = 0; first < items->stream_count; first++) {
        for (int second = 0; second < items->stream_count; second++) {
            const Stream *written = &items->streams[first];
            const Stream *read = &items->streams[second];
            Span one = stream_span(items, written);
            Span other = stream_span(items, read);
            if (written->written && !read->written && written->start.buffer == read->start.buffer &&
                one.start < other.end && other.start < one.end)
                code_fail(code, "one gpnpu_for_each both reads and writes a part of '%s'",
                          read->name);
        }
    }
}

typedef struct {
    GpnpuCode *code;
    const GpnpuItems *given;
} Visit;

static void visit_item(Walk *walk, void *user) {
    const Visit *visit = user;
    code_write_body(visit->code, walk, visit->given);
}

void gpnpu_for_each(GpnpuCode *code, const GpnpuItems *items) {
    if (!items->body || items->rows < 0 || items->columns < 0 || !is_modest(items->rows) ||
        !is_modest(items->columns))
        code_fail(code, "gpnpu_for_each needs a body and a possible number of items");
    if (!outside_body(code, "gpnpu_for_each"))
        return;
    Items space = {.name = "custom",
                   .serial = code->loop_count++,
                   .rank = 2,
                   .item_rank = 2,
                   .extents = {MAX(items->rows, 1), MAX(items->columns, 1)},
                   .body = visit_item,
                   .user = &(Visit){code, items},
                   .on_grid = items->on_grid};
    bool writes = false;
    for (int index = 0; index < GPNPU_KERNEL_MAX_WINDOWS && items->windows[index].array.id;
         index++) {
        add_window(code, &space, &items->windows[index]);
        writes = writes || items->windows[index].written;
    }
    if (!writes)
        code_fail(code, "gpnpu_for_each has no written window");
    check_reads_apart(code, &space);
    if (code->error)
        return;
    if (!items->on_grid)
        items_simplify(&space);
    items_tile(code->tiler, &space, code->kernel_call->output.node);
}

static void clear_array(void *array) {
    g_free(((CodeArray *)array)->words);
}

static void tile_custom(Tiler *tiler, const KernelCall *kernel_call) {
    GpnpuCall call = custom_call_of(kernel_call->output.node);
    g_autoptr(GArray) arrays = g_array_new(FALSE, FALSE, sizeof(CodeArray));
    g_array_set_clear_func(arrays, clear_array);
    GpnpuCode code = {.tiler = tiler, .kernel_call = kernel_call, .call = &call, .arrays = arrays};
    if (code_check_format(&code, "output", &kernel_call->output.node->format, 1))
        call.binding->kernel->device(&code, &call);
    /* What the tiler ran out of may only follow from the kernel's mistake. */
    if (code.error) {
        g_clear_error(&tiler->error);
        tiler->error = code.error;
    }
    g_prefix_error(&tiler->error, "kernel %s: ", call.binding->call.name);
}

static Work custom_work(const KernelCall *call) {
    return (Work){.alu_operations = gpnpu_shape_elements(&call->output.shape)};
}

KernelCall *custom_call(const Arithmetic *arithmetic, const Node *node) {
    static const Kernel kernel = {"custom", tile_custom, custom_work, NULL};
    KernelCall *call = call_new(arithmetic, &kernel, &node, 1, node);
    call->box.shape.rank = 0;
    call->output.dense = true;
    for (int axis = 0; axis < node->shape.rank; axis++)
        call->output.follows[axis] = OPERAND_WHOLE;
    for (int input = 0; input < node->input_count; input++)
        if (node->inputs[input]->operation != OP_CONSTANT)
            call_add_input(call, node->inputs[input], 0)->dense = true;
    return call;
}
