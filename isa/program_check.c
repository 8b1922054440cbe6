/* Checks a program, wherever it came from. After this, whoever reads a program may trust its
 * addresses, shapes and indices. */
#include <gpnpu/program.h>

#include "isa/instruction.h"

#include <math.h>

static bool is_within(int64_t start, int64_t end, int64_t base, int64_t size) {
    return start >= base && end <= base + size;
}

static bool is_external(const GpnpuProgram *program, int64_t start, int64_t end) {
    return is_within(start, end, ISA_EXTERNAL_BASE, program->external_bytes);
}

static bool has_valid_pixels(const GpnpuPixels *pixels) {
    for (size_t i = 0; i < G_N_ELEMENTS(pixels->mean); i++)
        if (!isfinite(pixels->mean[i]) || !isfinite(pixels->std[i]))
            return false;
    return true;
}

static bool is_entry(const GpnpuProgram *program, uint32_t address) {
    return address % 4 == 0 &&
           is_within(address, (int64_t)address + 1, program->code_address, program->code->len);
}

static bool check_image(const GpnpuProgram *program, GError **error) {
    int64_t code_end = (int64_t)program->code_address + program->code->len;
    int64_t data_end = (int64_t)program->data_address + program->data->len;
    const char *problem = NULL;
    if (program->external_bytes > GPNPU_PROGRAM_MAX_BYTES)
        problem = "it uses more than the limit of 1 GB of external memory";
    else if (!program->code->len)
        problem = "it has no code";
    else if (program->code->len > GPNPU_PROGRAM_MAX_CODE_BYTES)
        problem = "its code is over the limit of 64 MB";
    else if (program->code_address % 4 || !is_external(program, program->code_address, code_end))
        problem = "its code is misaligned, or outside its external memory";
    else if (!is_entry(program, program->entry))
        problem = "its entry is misaligned, or outside its code";
    else if (program->warm_entry && !is_entry(program, program->warm_entry))
        problem = "its warm entry is misaligned, or outside its code";
    else if (program->warm_entry && program->core_mode == GPNPU_CORES_BATCH)
        problem = "it is a stream, but gives each core its own input";
    else if (program->hop_samples < 0 || program->context < 0)
        problem = "its hop or its context is negative";
    else if (program->data->len && !is_external(program, program->data_address, data_end))
        problem = "its data is outside its external memory";
    else if (program->data->len && program->data_address < code_end &&
             program->code_address < data_end)
        problem = "its code and data overlap";
    else if (program->regions->len > GPNPU_PROGRAM_MAX_REGIONS)
        problem = "it has more than the limit of 131072 regions";
    else if (program->sample_rate_hz < 1 || program->sample_rate_hz > 10000000)
        problem = "its sample rate is not from 1 Hz to 10 MHz";
    else if (!has_valid_pixels(&program->pixels))
        problem = "its pictures' mean or std is not finite";
    return !problem || gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s", problem);
}

/* What is wrong with a tensor's description, or NULL. */
static const char *description_problem(const GpnpuShape *shape, const GpnpuFormat *format) {
    if (shape->rank < 0 || shape->rank > GPNPU_MAX_RANK)
        return "has too many axes";
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t extent = shape->extents[axis];
        if (extent < 0 || extent > INT32_MAX || (elements *= MAX(extent, 1)) > INT32_MAX)
            return "has a negative or too large shape";
    }
    if (format->type > GPNPU_I32 || !isfinite(format->scale) || format->scale == 0)
        return "has no valid type and scale";
    GpnpuFormat whole = gpnpu_format_plain(format->type, 1);
    if (format->low > format->high || format->low < whole.low || format->high > whole.high)
        return "has bounds that its type cannot hold";
    return NULL;
}

static const char *parts_problem(const GpnpuShape *shape, int axis, int count,
                                 const GpnpuPart *parts) {
    if (!count)
        return NULL;
    if (count < 0 || !parts || axis < 0 || axis >= shape->rank)
        return "has parts on an axis that it lacks";
    int64_t left = shape->extents[axis];
    for (const GpnpuPart *part = parts; part < parts + count; part++) {
        if (!isfinite(part->gain) || part->gain == 0)
            return "has a part with no valid gain";
        left = part->count >= 0 && part->count <= left ? left - part->count : -1;
    }
    return left ? "has parts that do not add up to their axis" : NULL;
}

static const char *port_problem(const GpnpuProgram *program, const GpnpuPort *port) {
    const char *problem = description_problem(&port->shape, &port->format);
    if (!problem)
        problem = parts_problem(&port->shape, port->part_axis, port->part_count, port->parts);
    if (problem)
        return problem;
    if (port->sensitivity < 0 || port->coherence < 0)
        return "has a negative sensitivity";
    int64_t bytes = gpnpu_shape_elements(&port->shape) * gpnpu_type_bytes(port->format.type);
    int others =
        program->core_mode == GPNPU_CORES_BATCH ? gpnpu_machine_cores(&program->machine) - 1 : 0;
    int64_t end = port->address + (int64_t)others * port->core_stride_bytes + bytes;
    if (others && port->core_stride_bytes < bytes)
        return "overlaps from core to core";
    return is_external(program, port->address, end) ? NULL : "lies outside external memory";
}

static const char *place_problem(const GpnpuProgram *program, const GpnpuShape *shape,
                                 GpnpuType type, uint32_t address, const int64_t *stride_bytes) {
    if (!gpnpu_shape_elements(shape))
        return NULL;
    int64_t start = address;
    int64_t end = start + gpnpu_type_bytes(type);
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t stride = CLAMP(stride_bytes[axis], INT32_MIN, INT32_MAX);
        int64_t reach = stride * (shape->extents[axis] - 1);
        start += MIN(reach, 0);
        end += MAX(reach, 0);
    }
    bool inside = is_external(program, start, end) ||
                  is_within(start, end, ISA_OCM_BASE, program->machine.ocm_size);
    return inside ? NULL : "lies outside OCM and external memory";
}

static const char *tensor_problem(const GpnpuProgram *program, const GpnpuProgramTensor *tensor) {
    const char *problem = description_problem(&tensor->shape, &tensor->format);
    if (!problem)
        problem =
            parts_problem(&tensor->shape, tensor->part_axis, tensor->part_count, tensor->parts);
    if (problem)
        return problem;
    if (tensor->region < 0 || (guint)tensor->region >= MAX(program->regions->len, 1) ||
        tensor->core < 0 || tensor->core >= gpnpu_machine_cores(&program->machine))
        return "names a region or core that does not exist";
    if (!tensor->address)
        return NULL;
    return place_problem(program, &tensor->shape, tensor->format.type, tensor->address,
                         tensor->stride_bytes);
}

static bool has_gains(const GpnpuPort *port) {
    for (int part = 0; part < port->part_count; part++)
        if (port->parts[part].gain != 1)
            return true;
    return false;
}

static bool same_encoding(const GpnpuPort *first, const GpnpuPort *second) {
    return first->format.type == second->format.type &&
           first->format.scale == second->format.scale &&
           first->format.zero_point == second->format.zero_point && !has_gains(first) &&
           !has_gains(second);
}

static const char *feed_problem(const GpnpuProgram *program, const GpnpuFeed *feed) {
    if (!program->warm_entry)
        return "belongs to a program that has no warm entry";
    if ((guint)feed->input >= program->inputs->len ||
        (guint)feed->output >= program->outputs->len ||
        (guint)feed->core >= (guint)gpnpu_machine_cores(&program->machine))
        return "names a port or core that does not exist";
    if (gpnpu_program_feed_to(program, feed->input) != feed)
        return "has the input of another";
    const GpnpuPort *input = gpnpu_program_input(program, (size_t)feed->input);
    const GpnpuPort *output = gpnpu_program_output(program, (size_t)feed->output);
    if (gpnpu_shape_elements(&input->shape) != gpnpu_shape_elements(&output->shape) ||
        !same_encoding(input, output))
        return "joins ports of different sizes or formats";
    return place_problem(program, &input->shape, input->format.type, feed->address,
                         feed->stride_bytes);
}

/* A site where no fitting instruction lies is never reached, and so does no harm. */
static const char *watch_problem(const GpnpuProgram *program, const GpnpuWatch *watch) {
    if (watch->region < 0 || (guint)watch->region >= MAX(program->regions->len, 1))
        return "names a region that does not exist";
    if (!watch->sites)
        return "has no sites";
    if (watch->pes && watch->pes[strspn(watch->pes, "0123456789abcdef")])
        return "names its PEs in other than hexadecimal digits";
    return watch->sensitivity < 0 || watch->coherence < 0 ? "has a negative sensitivity" : NULL;
}

static const char *region_problem(const GpnpuRegion *region) {
    const int64_t counts[] = {region->useful_macs,
                              region->products,
                              region->alu_operations,
                              region->array_load_bytes,
                              region->array_store_bytes,
                              region->external_read_bytes,
                              region->external_write_bytes,
                              region->predicted_cycles,
                              region->lrm_bytes,
                              region->ocm_bytes,
                              region->warm_read_bytes};
    /* Small enough that a sum over all regions cannot overflow. */
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
        if (counts[i] < 0 || counts[i] > INT64_MAX / GPNPU_PROGRAM_MAX_REGIONS)
            return "has a negative or too large count";
    return NULL;
}

static bool accept(const char *what, const char *name, const char *problem, GError **error) {
    if (!name)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "one %s has no name", what);
    return !problem || gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s '%s' %s", what, name, problem);
}

static bool check_ports(const GpnpuProgram *program, const GArray *ports, const char *what,
                        GError **error) {
    for (guint i = 0; i < ports->len; i++) {
        const GpnpuPort *port = &g_array_index(ports, GpnpuPort, i);
        if (!accept(what, port->name, port_problem(program, port), error))
            return false;
    }
    return true;
}

static const char *length_problem(const GpnpuProgram *program, const GpnpuPort *length) {
    if (length->length_of < 0 || (guint)length->length_of >= program->outputs->len ||
        length->length_axis < 0 ||
        length->length_axis >= gpnpu_program_output(program, length->length_of)->shape.rank)
        return "names an output or axis that does not exist";
    const char *problem = port_problem(program, length);
    return problem || gpnpu_shape_elements(&length->shape) == 1 ? problem : "is not one number";
}

bool gpnpu_program_check(const GpnpuProgram *program, GError **error) {
    if (!gpnpu_machine_check(&program->machine, error) || !check_image(program, error) ||
        !check_ports(program, program->inputs, "input", error) ||
        !check_ports(program, program->outputs, "output", error))
        return false;
    for (guint i = 0; i < program->lengths->len; i++) {
        const GpnpuPort *length = &g_array_index(program->lengths, GpnpuPort, i);
        if (!accept("length", length->name, length_problem(program, length), error))
            return false;
    }
    for (guint i = 0; i < program->regions->len; i++) {
        const GpnpuRegion *region = gpnpu_program_region(program, i);
        if (!accept("region", region->name, region_problem(region), error))
            return false;
    }
    for (guint i = 0; i < program->tensors->len; i++) {
        const GpnpuProgramTensor *tensor = gpnpu_program_tensor(program, i);
        if (!accept("tensor", tensor->name, tensor_problem(program, tensor), error))
            return false;
    }
    for (guint i = 0; i < program->watches->len; i++) {
        const GpnpuWatch *watch = &g_array_index(program->watches, GpnpuWatch, i);
        if (!accept("watch", watch->tensor, watch_problem(program, watch), error))
            return false;
    }
    for (guint i = 0; i < program->feeds->len; i++) {
        const char *problem = feed_problem(program, gpnpu_program_feed(program, i));
        if (problem)
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "feed %u %s", i, problem);
    }
    return true;
}
