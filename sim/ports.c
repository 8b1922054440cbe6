/* Inputs are written before a run and outputs read after it. A capture is read as a core leaves
 * its region, since the place is soon used again. */
#include "sim/ports.h"

#include "isa/allocate.h"
#include "sim/dma.h"

#include <inttypes.h>

typedef struct {
    const GpnpuProgramTensor *listed;
    GpnpuTensor *tensor;
    bool is_taken;
    int64_t barriers_passed; /* when it was taken last */
} Capture;

/* gpnpu_tensor_new, for a shape that a program file chose. */
static GpnpuTensor *new_tensor(const char *name, const GpnpuShape *shape, bool whole,
                               GError **error) {
    g_autofree char *what = g_strdup_printf("tensor '%s'", name);
    size_t count = (size_t)gpnpu_shape_elements(shape);
    g_autoptr(GpnpuTensor) tensor = g_new0(GpnpuTensor, 1);
    tensor->shape = *shape;
    tensor->data = allocate_zeros(count * sizeof(float), what, error);
    if (tensor->data && whole)
        tensor->integers = allocate_zeros(count * sizeof(int32_t), what, error);
    return tensor->data && (!whole || tensor->integers) ? g_steal_pointer(&tensor) : NULL;
}

/* Goes along a port's elements, knowing the part that each is in. */
typedef struct {
    const GpnpuPort *port;
    int64_t index_elements; /* for each index of the parts' axis */
    int part;
    int64_t left; /* of that part's elements */
} PartCursor;

static PartCursor first_part(const GpnpuPort *port) {
    PartCursor cursor = {.port = port, .index_elements = 1, .part = -1};
    for (int axis = port->part_axis + 1; port->part_count && axis < port->shape.rank; axis++)
        cursor.index_elements *= port->shape.extents[axis];
    return cursor;
}

static GpnpuPart next_elements_part(PartCursor *cursor) {
    const GpnpuPort *port = cursor->port;
    if (!port->part_count)
        return (GpnpuPart){.gain = 1};
    while (!cursor->left) {
        cursor->part = (cursor->part + 1) % port->part_count;
        cursor->left = port->parts[cursor->part].count * cursor->index_elements;
    }
    cursor->left--;
    return port->parts[cursor->part];
}

static int64_t port_address(const GpnpuPort *port, int set) {
    return port->address + (int64_t)set * port->core_stride_bytes;
}

static bool check_input(const GpnpuPort *port, const GpnpuTensor *tensor, GError **error) {
    if (gpnpu_shape_elements(&tensor->shape) != gpnpu_shape_elements(&port->shape)) {
        g_autofree char *wanted = gpnpu_shape_text(&port->shape);
        g_autofree char *given = gpnpu_shape_text(&tensor->shape);
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "input '%s' is %s, but the program takes %s",
                          port->name, given, wanted);
    }
    /* A port that is not whole was frozen from floats, as all of format version 1 were. */
    GpnpuTensor compared = {tensor->shape, tensor->data, port->whole ? tensor->integers : NULL};
    g_autofree char *values = port->frozen ? gpnpu_frozen_text(&compared) : NULL;
    return g_strcmp0(values, port->frozen) == 0 ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "input '%s' is %s, but the program was compiled for %s", port->name, values,
                      port->frozen);
}

static bool write_input(Simulator *simulator, const GpnpuPort *port, int set,
                        const GpnpuTensor *tensor, GError **error) {
    if (!check_input(port, tensor, error))
        return false;
    const GpnpuFormat *format = &port->format;
    int64_t count = gpnpu_shape_elements(&port->shape);
    int bytes = gpnpu_type_bytes(format->type);
    uint8_t *device = memory_to_write(&simulator->external, port_address(port, set), count * bytes);
    /* A step outside the range, at either end. The scale may be negative. */
    double below = gpnpu_format_decode(format, format->low) - format->scale;
    double above = gpnpu_format_decode(format, format->high) + format->scale;
    double lowest = MIN(below, above);
    double highest = MAX(below, above);
    PartCursor cursor = first_part(port);
    for (int64_t i = 0; i < count; i++) {
        double value = gpnpu_tensor_get(tensor, i);
        if (isnan(value) || (port->whole && (value < INT32_MIN || value > INT32_MAX)))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "element %" PRId64 " of input '%s' is %s",
                              i, port->name, isnan(value) ? "not a number" : "beyond int32");
        GpnpuPart part = next_elements_part(&cursor);
        value = (value - part.offset) / part.gain;
        simulator->clipped_inputs += value < lowest || value > highest;
        isa_store_element(device + i * bytes, format->type, gpnpu_format_encode(format, value));
    }
    return true;
}

bool ports_write_inputs(Simulator *simulator, const GpnpuTensor *const *inputs, int input_count,
                        GError **error) {
    const GpnpuProgram *program = simulator->program;
    int port_count = (int)program->inputs->len;
    int most_sets = program->core_mode == GPNPU_CORES_BATCH ? simulator->core_count : 1;
    int sets = port_count ? input_count / port_count : most_sets;
    if (sets < 1 || sets > most_sets || sets * port_count != input_count)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "the program takes %d input%s%s, but got %d",
                          port_count, port_count == 1 ? "" : "s",
                          most_sets > 1 ? " for each core" : "", input_count);
    simulator->input_sets = sets;
    simulator->clipped_inputs = 0;
    for (int i = 0; i < input_count; i++)
        if (!write_input(simulator, gpnpu_program_input(program, i % port_count), i / port_count,
                         inputs[i], error))
            return false;
    return true;
}

static double read_element(const Memory *memory, int64_t address, const GpnpuFormat *format) {
    return gpnpu_format_decode(format, isa_load_element(memory_at(memory, address), format->type));
}

static GpnpuTensor *read_output(const Simulator *simulator, const GpnpuPort *port, int set,
                                GError **error) {
    GpnpuTensor *tensor = new_tensor(port->name, &port->shape, port->whole, error);
    if (!tensor)
        return NULL;
    int64_t count = gpnpu_shape_elements(&port->shape);
    PartCursor cursor = first_part(port);
    for (int64_t i = 0; i < count; i++) {
        int64_t address = port_address(port, set) + i * gpnpu_type_bytes(port->format.type);
        GpnpuPart part = next_elements_part(&cursor);
        double value =
            part.gain * read_element(&simulator->external, address, &port->format) + part.offset;
        gpnpu_tensor_set(tensor, i, port->whole ? rint(CLAMP(value, INT32_MIN, INT32_MAX)) : value);
    }
    return tensor;
}

static void read_listed(const Memory *memory, const GpnpuProgramTensor *listed,
                        GpnpuTensor *tensor) {
    const GpnpuShape *shape = &listed->shape;
    int64_t count = gpnpu_shape_elements(shape);
    int64_t index[GPNPU_MAX_RANK] = {0};
    int64_t address = listed->address;
    for (int64_t i = 0; i < count; i++) {
        tensor->data[i] = (float)read_element(memory, address, &listed->format);
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            if (++index[axis] < shape->extents[axis]) {
                address += listed->stride_bytes[axis];
                break;
            }
            address -= listed->stride_bytes[axis] * (shape->extents[axis] - 1);
            index[axis] = 0;
        }
    }
}

static void clear_capture(void *capture) {
    gpnpu_tensor_free(((Capture *)capture)->tensor);
}

static bool check_capturable(const GpnpuProgram *program, const char *name, GError **error) {
    const char *reason = "the program file lists no such tensor";
    for (size_t i = 0; i < program->tensors->len; i++) {
        const GpnpuProgramTensor *listed = gpnpu_program_tensor(program, i);
        if (strcmp(listed->name, name) != 0)
            continue;
        if (listed->address)
            return true;
        reason = "it never lies whole in memory";
    }
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "cannot capture '%s': %s", name, reason);
}

bool ports_choose_captures(Simulator *simulator, GError **error) {
    const GpnpuProgram *program = simulator->program;
    const char *const *names = simulator->options.capture;
    g_clear_pointer(&simulator->captures, g_array_unref);
    simulator->captures = g_array_new(FALSE, FALSE, sizeof(Capture));
    g_array_set_clear_func(simulator->captures, clear_capture);
    for (const char *const *name = names; name && *name; name++)
        if (!check_capturable(program, *name, error))
            return false;
    for (size_t i = 0; i < program->tensors->len; i++) {
        Capture capture = {.listed = gpnpu_program_tensor(program, i)};
        bool wanted = simulator->options.capture_all ||
                      (names && g_strv_contains(names, capture.listed->name));
        if (!wanted || !capture.listed->address)
            continue;
        capture.tensor = new_tensor(capture.listed->name, &capture.listed->shape, false, error);
        if (!capture.tensor)
            return false;
        g_array_append_val(simulator->captures, capture);
    }
    return true;
}

/* A tensor in external memory may be the work of all cores, so each looks again as it leaves the
 * region. After a barrier, though, the first to leave saw it whole and may since have reused the
 * place, so a core that has written nothing since does not. */
static bool should_look(const Core *core, const Capture *capture) {
    const Simulator *simulator = core->simulator;
    if (capture->listed->address < ISA_EXTERNAL_BASE ||
        simulator->program->core_mode == GPNPU_CORES_BATCH || simulator->core_count == 1)
        return capture->listed->core == core->number;
    return !capture->is_taken || core->wrote_external ||
           capture->barriers_passed != simulator->barriers_passed;
}

void ports_capture(Core *core, int region) {
    Simulator *simulator = core->simulator;
    for (size_t i = 0; i < simulator->captures->len; i++) {
        Capture *capture = &g_array_index(simulator->captures, Capture, i);
        if (capture->listed->region != region || !should_look(core, capture))
            continue;
        /* What is in flight is seen as done, whichever engine runs. */
        for (IsaEngine engine = 0; engine < ISA_ENGINE_COUNT; engine++)
            EACH_TRANSFER (core, engine, transfer)
                dma_deliver(core, transfer);
        bool is_external = capture->listed->address >= ISA_EXTERNAL_BASE;
        read_listed(is_external ? &simulator->external : &core->ocm, capture->listed,
                    capture->tensor);
        capture->is_taken = true;
        capture->barriers_passed = simulator->barriers_passed;
    }
}

bool ports_report(Simulator *simulator, GpnpuRun *run, GError **error) {
    const GpnpuProgram *program = simulator->program;
    int port_count = (int)program->outputs->len;
    run->clipped_inputs = simulator->clipped_inputs;
    run->output_count = port_count * simulator->input_sets;
    run->outputs = g_new0(GpnpuTensor *, run->output_count);
    for (int i = 0; i < run->output_count; i++) {
        run->outputs[i] = read_output(simulator, gpnpu_program_output(program, i % port_count),
                                      i / port_count, error);
        if (!run->outputs[i])
            return false;
    }

    run->captures = g_new(GpnpuCapture, simulator->captures->len);
    for (size_t i = 0; i < simulator->captures->len; i++) {
        Capture *capture = &g_array_index(simulator->captures, Capture, i);
        if (capture->is_taken)
            run->captures[run->capture_count++] =
                (GpnpuCapture){g_strdup(capture->listed->name), g_steal_pointer(&capture->tensor)};
    }
    return true;
}
