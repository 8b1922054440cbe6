/* Inputs are written before a run and outputs read after it. A capture is read as a core leaves
 * its region, since the place is soon used again. A stream's states are read where they stay. */
#include "sim/ports.h"

#include "isa/support/allocate.h"
#include "sim/dma.h"
#include "sim/saturation.h"

typedef struct {
    const GpnpuProgramTensor *listed;
    GpnpuTensor *tensor;
    bool is_taken;
    int64_t barriers_passed; /* when it was taken last */
} Capture;

static int64_t port_address(const GpnpuPort *port, int set) {
    return port->address + (int64_t)set * port->core_stride_bytes;
}

static bool write_input(Simulator *simulator, int index, int set, const GpnpuTensor *tensor,
                        GError **error) {
    const GpnpuPort *port = gpnpu_program_input(simulator->program, index);
    int64_t bytes = gpnpu_shape_elements(&port->shape) * gpnpu_type_bytes(port->format.type);
    bool is_state = gpnpu_program_feed_to(simulator->program, index) != NULL;
    if (is_state && simulator->step)
        return true;
    if (!tensor && !is_state)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "nothing for input '%s'", port->name);
    g_autoptr(GpnpuTensor) zeros =
        tensor ? NULL : port_tensor_new(port->name, &port->shape, false, error);
    return (tensor || zeros) &&
           port_encode(port, tensor ? tensor : zeros,
                       memory_to_write(&simulator->external, port_address(port, set), bytes),
                       saturation_of_input(simulator, index), error);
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
    saturation_reset(simulator);
    for (int i = 0; i < input_count; i++)
        if (!write_input(simulator, i % port_count, i / port_count, inputs[i], error))
            return false;
    return true;
}

static double read_element(const Memory *memory, int64_t address, const GpnpuFormat *format) {
    return gpnpu_format_decode(format, isa_load_element(memory_at(memory, address), format->type));
}

/* Goes along a strided tensor's elements in row-major order. */
typedef struct {
    const GpnpuShape *shape;
    const int64_t *stride_bytes;
    int64_t address, index[GPNPU_MAX_RANK];
} Walk;

static void walk_on(Walk *walk) {
    for (int axis = walk->shape->rank - 1; axis >= 0; axis--) {
        if (++walk->index[axis] < walk->shape->extents[axis]) {
            walk->address += walk->stride_bytes[axis];
            return;
        }
        walk->address -= walk->stride_bytes[axis] * (walk->shape->extents[axis] - 1);
        walk->index[axis] = 0;
    }
}

static void read_listed(const Memory *memory, const GpnpuProgramTensor *listed,
                        GpnpuTensor *tensor) {
    const GpnpuShape *shape = &listed->shape;
    int64_t count = gpnpu_shape_elements(shape);
    Walk walk = {shape, listed->stride_bytes, .address = listed->address};
    PartCursor cursor = parts_start(shape, listed->part_axis, listed->part_count, listed->parts);
    for (int64_t i = 0; i < count; i++, walk_on(&walk))
        tensor->data[i] =
            (float)(read_element(memory, walk.address, &listed->format) * parts_next_gain(&cursor));
}

/* As `port`, which is either of the feed's. */
static GpnpuTensor *read_state(const Simulator *simulator, const GpnpuFeed *feed,
                               const GpnpuPort *port, GError **error) {
    const Memory *memory = feed->address >= ISA_EXTERNAL_BASE ? &simulator->external
                                                              : &simulator->cores[feed->core].ocm;
    size_t count = (size_t)gpnpu_shape_elements(&port->shape);
    size_t element_bytes = (size_t)gpnpu_type_bytes(port->format.type);
    g_autofree uint8_t *dense = allocate_zeros(count * element_bytes + 1, "a state", error);
    if (!dense)
        return NULL;
    Walk walk = {&gpnpu_program_input(simulator->program, feed->input)->shape, feed->stride_bytes,
                 .address = feed->address};
    for (size_t i = 0; i < count; i++, walk_on(&walk))
        memcpy(dense + i * element_bytes, memory_at(memory, walk.address), element_bytes);
    return port_decode(port, dense, error);
}

GpnpuTensor *gpnpu_simulator_read_state(const GpnpuSimulator *simulator, int feed, GError **error) {
    const GpnpuProgram *program = simulator->program;
    if ((guint)feed >= program->feeds->len || !simulator->steps_done) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "no step has left a state number %d", feed);
        return NULL;
    }
    const GpnpuFeed *state = gpnpu_program_feed(program, feed);
    return read_state(simulator, state, gpnpu_program_input(program, state->input), error);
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
        capture.tensor =
            port_tensor_new(capture.listed->name, &capture.listed->shape, false, error);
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

static GpnpuTensor *read_output(const Simulator *simulator, int index, int set, GError **error) {
    const Memory *memory = &simulator->external;
    const GpnpuPort *port = gpnpu_program_output(simulator->program, index);
    const GpnpuFeed *feed = gpnpu_program_feed_from(simulator->program, index);
    if (feed)
        return read_state(simulator, feed, port, error);
    const GpnpuPort *length = gpnpu_program_length(simulator->program, index);
    GpnpuTensor *output = port_decode(port, memory_at(memory, port_address(port, set)), error);
    if (output && length)
        port_trim(&output, length->length_axis,
                  read_element(memory, port_address(length, set), &length->format));
    return output;
}

bool ports_report(Simulator *simulator, GpnpuRun *run, GError **error) {
    const GpnpuProgram *program = simulator->program;
    int port_count = (int)program->outputs->len;
    saturation_report(simulator, run);
    run->output_count = port_count * simulator->input_sets;
    run->outputs = g_new0(GpnpuTensor *, run->output_count);
    for (int i = 0; i < run->output_count; i++) {
        if (simulator->options.leave_states && gpnpu_program_feed_from(program, i % port_count))
            continue;
        run->outputs[i] = read_output(simulator, i % port_count, i / port_count, error);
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
