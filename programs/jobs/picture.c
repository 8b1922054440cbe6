/* Lays a decoded picture out as the input's shape asks, and turns its pixels into values.
 *
 * A model's file does not say how its pixels were scaled in training. An 8-bit input can only mean
 * the pixels themselves. For any other, a wrong guess would still give confident answers, so the
 * user has to say. */
#include "programs/jobs/picture.h"

#include "programs/jobs/tensors.h"

#include <math.h>

enum { COLOURS = 3, LEAST_INTEGER_LEVELS = 32 };

/* The axes of a shape. A grey picture may have none for its channel. */
typedef struct {
    int channel_axis, height_axis, width_axis;
} Layout;

static bool is_channels(int64_t extent) {
    return extent == 1 || extent == COLOURS;
}

/* The last three axes are channel, height and width, or have the channel last. Any before them are
 * a batch of one. */
static bool find_layout(const GpnpuShape *shape, Layout *layout) {
    int last = shape->rank - 1;
    const int64_t *extents = shape->extents;
    if (shape->rank < 2)
        return false;
    for (int axis = 0; axis < last - 2; axis++)
        if (extents[axis] > 1)
            return false;
    bool channel_last = last >= 2 && is_channels(extents[last]);
    bool channel_first = last >= 2 && is_channels(extents[last - 2]);
    bool has_none = last == 1 || (last == 2 && extents[0] < 0 && !channel_last);
    if (channel_last)
        *layout = (Layout){last, last - 2, last - 1};
    else
        *layout = (Layout){has_none ? -1 : last - 2, last - 1, last};
    return (has_none || channel_first != channel_last) && extents[layout->height_axis] != 1 &&
           extents[layout->width_axis] != 1;
}

bool picture_fits(const GpnpuShape *shape) {
    return find_layout(shape, &(Layout){0});
}

void picture_span(const GpnpuPixels *pixels, double *low, double *high) {
    *low = INFINITY;
    *high = -INFINITY;
    for (int channel = 0; channel < COLOURS; channel++) {
        *low = fmin(*low, (0 - pixels->mean[channel]) / pixels->std[channel]);
        *high = fmax(*high, (UINT8_MAX - pixels->mean[channel]) / pixels->std[channel]);
    }
}

/* Those who know a quantised model by its float original give that one's mean and spread. */
static bool check_integer_span(const GpnpuNamedShape *input, const GpnpuPixels *pixels,
                               GError **error) {
    double low = 0, high = 0, least = input->element == GPNPU_ELEMENT_INT8 ? INT8_MIN : 0;
    picture_span(pixels, &low, &high);
    bool overflows = input->element != GPNPU_ELEMENT_INTEGER &&
                     (low < least - 1 || high > least + UINT8_MAX + 1);
    return (high - low >= LEAST_INTEGER_LEVELS && !overflows) ||
           gpnpu_fail(
               error, GPNPU_ERROR_INPUT,
               "--mean and --std would turn pixels into %.4g to %.4g, which does not suit the "
               "integers of input '%s'; an 8-bit input needs neither",
               low, high, input->name);
}

bool picture_settle_pixels(const GArray *inputs, GpnpuPixels *pixels, GError **error) {
    for (guint index = 0; index < inputs->len; index++) {
        const GpnpuNamedShape *input = &g_array_index(inputs, GpnpuNamedShape, index);
        if (!picture_fits(&input->shape))
            continue;
        if (pixels->std[0] != 0)
            return input->element == GPNPU_ELEMENT_REAL || check_integer_span(input, pixels, error);
        bool is_signed = input->element == GPNPU_ELEMENT_INT8;
        for (int channel = 0;
             channel < COLOURS && (is_signed || input->element == GPNPU_ELEMENT_UINT8); channel++) {
            pixels->mean[channel] = is_signed ? -INT8_MIN : 0;
            pixels->std[channel] = 1;
        }
        break;
    }
    return true;
}

static bool check_takes_pictures(const Reader *reader, const ReaderPort *port, Layout *layout,
                                 GError **error) {
    const GpnpuPixels *pixels = &reader->pixels;
    g_autofree char *shape = gpnpu_shape_text(&port->shape);
    if (!find_layout(&port->shape, layout))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "input '%s' of shape %s takes no picture: that needs 1 or 3 channels, "
                          "either before the height and width or after them",
                          port->name, shape);
    if (pixels->std[0] == 0)
        return gpnpu_fail(
            error, GPNPU_ERROR_INPUT,
            "the model does not say how input '%s' takes pixels; compile it with "
            "--mean and --std, for (0..255 - mean) / std. Usual are --mean 0 --std 1 "
            "(0 to 255), --mean 0 --std 255 (0 to 1), --mean 127.5 --std 127.5 (-1 to "
            "1), and ImageNet's --mean 123.675,116.28,103.53 --std 58.395,57.12,57.375",
            port->name);
    bool has_colours = layout->channel_axis >= 0 && port->shape.extents[layout->channel_axis] > 1;
    for (int channel = 1; !has_colours && channel < COLOURS; channel++)
        if (pixels->mean[channel] != pixels->mean[0] || pixels->std[channel] != pixels->std[0])
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "input '%s' has one channel, but --mean or --std is for three",
                              port->name);
    return reader->picture_decoder ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "there is no picture decoder; pass the tensor");
}

static double pixel_of(const GpnpuPicture *picture, GpnpuColour colour, int channel,
                       int64_t index) {
    int64_t area = (int64_t)picture->width * picture->height;
    const uint8_t *red = picture->planes + index;
    if (colour == GPNPU_COLOUR_GREY) /* the weights of ITU-R BT.601 */
        return rint(0.299 * red[0] + 0.587 * red[area] + 0.114 * red[2 * area]);
    return red[area * (colour == GPNPU_COLOUR_BGR ? COLOURS - 1 - channel : channel)];
}

static void fill(GpnpuTensor *tensor, const Layout *layout, const GpnpuPicture *picture,
                 const GpnpuPixels *pixels, bool whole) {
    int channels = layout->channel_axis < 0 ? 1 : (int)tensor->shape.extents[layout->channel_axis];
    GpnpuColour colour = channels == 1 ? GPNPU_COLOUR_GREY : pixels->colour;
    int64_t area = (int64_t)picture->width * picture->height;
    bool channel_last = layout->channel_axis > layout->width_axis;
    for (int channel = 0; channel < channels; channel++) {
        for (int64_t index = 0; index < area; index++) {
            double value = (pixel_of(picture, colour, channel, index) - pixels->mean[channel]) /
                           pixels->std[channel];
            tensor->data[channel_last ? index * channels + channel : channel * area + index] =
                (float)(whole ? rint(value) : value);
        }
    }
}

GpnpuTensor *picture_read(const Reader *reader, const char *path, const ReaderPort *port,
                          Reading *reading, GError **error) {
    Layout layout = {0};
    if (!check_takes_pictures(reader, port, &layout, error))
        return NULL;
    GpnpuShape shape = port->shape;
    GpnpuPicture picture = {.width = (int)MAX(shape.extents[layout.width_axis], 0),
                            .height = (int)MAX(shape.extents[layout.height_axis], 0),
                            .fit = reader->fit};
    if (reader->fit == GPNPU_FIT_REPEAT || reader->fit == GPNPU_FIT_PAD)
        picture.fit = reader->fit == GPNPU_FIT_PAD ? GPNPU_FIT_LETTERBOX : GPNPU_FIT_CROP;
    if (!reader->picture_decoder(path, &picture, error))
        return NULL;
    if (reader->fit == GPNPU_FIT_REPEAT && (int64_t)picture.width * picture.source_height !=
                                               (int64_t)picture.height * picture.source_width)
        reading->notes[NOTE_CROPPED] =
            g_strdup("cropped to its centre; compiling with --fit stretch or letterbox keeps all");
    for (int axis = 0; axis < shape.rank; axis++)
        shape.extents[axis] = MAX(shape.extents[axis], 1);
    shape.extents[layout.width_axis] = picture.width;
    shape.extents[layout.height_axis] = picture.height;
    GpnpuTensor *tensor = tensor_try_new(&shape, error);
    if (tensor)
        fill(tensor, &layout, &picture, &reader->pixels, port->whole);
    g_free(picture.planes);
    return tensor;
}
