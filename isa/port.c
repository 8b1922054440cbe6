/* Conversion at a program's ports: see port.h. */
#include "isa/port.h"

#include "isa/excess.h"
#include "isa/support/allocate.h"

#include <inttypes.h>

GpnpuTensor *port_tensor_new(const char *name, const GpnpuShape *shape, bool whole,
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

PartCursor parts_start(const GpnpuShape *shape, int axis, int count, const GpnpuPart *parts) {
    PartCursor cursor = {parts, count, .index_elements = 1, .part = -1};
    while (count && ++axis < shape->rank)
        cursor.index_elements *= shape->extents[axis];
    return cursor;
}

static PartCursor first_part(const GpnpuPort *port) {
    return parts_start(&port->shape, port->part_axis, port->part_count, port->parts);
}

double parts_next_gain(PartCursor *cursor) {
    if (!cursor->count)
        return 1;
    while (!cursor->left) {
        cursor->part = (cursor->part + 1) % cursor->count;
        cursor->left = cursor->parts[cursor->part].count * cursor->index_elements;
    }
    cursor->left--;
    return cursor->parts[cursor->part].gain;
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

/* A float may stray a step beyond the format, as 1.0 does beyond 16-bit audio. The scale may be
 * negative. */
static void real_ends(const GpnpuPort *port, double *lowest, double *highest) {
    const GpnpuFormat *format = &port->format;
    double slack = format->scale * (port->whole ? 0.5 : 1);
    double below = gpnpu_format_decode(format, format->low) - slack;
    double above = gpnpu_format_decode(format, format->high) + slack;
    *lowest = MIN(below, above);
    *highest = MAX(below, above);
}

/* Without a sensitivity, the outputs are taken to suffer as much as the input does. */
static double sensitivity_of(const GpnpuPort *port, const uint8_t *bytes) {
    if (port->sensitivity > 0)
        return port->sensitivity;
    const GpnpuFormat *format = &port->format;
    double power = format->scale * format->scale;
    for (int64_t i = gpnpu_shape_elements(&port->shape); i > 0; i--) {
        power += pow(gpnpu_format_decode(format, isa_load_element(bytes, format->type)), 2);
        bytes += gpnpu_type_bytes(format->type);
    }
    return 1 / power;
}

/* Most inputs lie within a format of floats with one scale, and need only rounding. This does those
 * from the first on, and returns how many they were. */
static int64_t encode_plainly(const GpnpuPort *port, const GpnpuTensor *tensor, uint8_t *bytes) {
    const GpnpuFormat format = port->format;
    const double rounder = 0x1.8p52; /* adding it leaves no fraction */
    const int element_bytes = gpnpu_type_bytes(format.type);
    bool is_plain = !port->whole && !port->part_count && !port->float_quotient && !tensor->integers;
    int64_t done = 0, count = is_plain ? gpnpu_shape_elements(&port->shape) : 0;
    for (const float *values = tensor->data; done < count; done++) {
        double word = values[done] / format.scale + rounder - rounder + format.zero_point;
        if (!(word >= format.low && word <= format.high))
            break;
        isa_store_element(bytes + done * element_bytes, format.type, (int32_t)word);
    }
    return done;
}

bool port_encode(const GpnpuPort *port, const GpnpuTensor *tensor, uint8_t *bytes,
                 Clipping *clipping, GError **error) {
    if (!check_input(port, tensor, error))
        return false;
    const GpnpuFormat *format = &port->format;
    const GpnpuLimits limits = {format->low, format->high, !port->harmless_below,
                                !port->harmless_above};
    double lowest = 0, highest = 0, squares = 0;
    real_ends(port, &lowest, &highest);
    PartCursor cursor = first_part(port);
    int element_bytes = gpnpu_type_bytes(format->type);
    int64_t count = gpnpu_shape_elements(&port->shape);
    for (int64_t i = encode_plainly(port, tensor, bytes); i < count; i++) {
        double value = gpnpu_tensor_get(tensor, i);
        if (isnan(value) || (port->whole && (value < INT32_MIN || value > INT32_MAX)))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "element %" PRId64 " of input '%s' is %s",
                              i, port->name, isnan(value) ? "not a number" : "beyond int32");
        if (cursor.count)
            value /= parts_next_gain(&cursor);
        if (value < lowest || value > highest) {
            double excess = isa_excess(&limits, value / format->scale + format->zero_point);
            clipping->outside++;
            clipping->saturated += excess > 0;
            squares += excess * excess;
        } else if (port->float_quotient) {
            value = rintf((float)(value / format->scale)) * format->scale;
        }
        isa_store_element(bytes + i * element_bytes, format->type,
                          gpnpu_format_encode(format, value));
    }
    if (squares > 0)
        clipping->noise += isa_noise(sensitivity_of(port, bytes), format->scale, squares);
    return true;
}

GpnpuTensor *port_decode(const GpnpuPort *port, const uint8_t *bytes, GError **error) {
    GpnpuTensor *tensor = port_tensor_new(port->name, &port->shape, port->whole, error);
    const GpnpuFormat *format = &port->format;
    PartCursor cursor = first_part(port);
    for (int64_t i = 0, count = gpnpu_shape_elements(&port->shape); tensor && i < count; i++) {
        int32_t word = isa_load_element(bytes + i * gpnpu_type_bytes(format->type), format->type);
        double value = parts_next_gain(&cursor) * gpnpu_format_decode(format, word);
        if (port->mask != 0 && word == (port->mask < 0 ? format->low : format->high))
            value = port->mask;
        gpnpu_tensor_set(tensor, i, port->whole ? rint(CLAMP(value, INT32_MIN, INT32_MAX)) : value);
    }
    return tensor;
}

void port_trim(GpnpuTensor **output, int axis, double length) {
    g_autoptr(GpnpuTensor) whole = *output;
    GpnpuShape shape = whole->shape;
    shape.extents[axis] = llrint(fmin(fmax(length, 0), (double)shape.extents[axis]));
    *output = gpnpu_tensor_resized(whole, &shape);
}
