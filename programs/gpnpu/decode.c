/* gpnpu decode: clips or pictures as the tensor that a program would be given, for NumPy to read.
 */
#include "compilation.h"

static struct { char *output, *samples, *shape; } given;

static bool parse_shape(GpnpuShape *shape, GError **error) {
    if (!given.output || !given.samples == !given.shape)
        return command_misuse(
            error, "decode needs -o FILE.npy, and either --samples N or --shape 1x3x224x224");
    *shape = (GpnpuShape){2, {1}};
    return given.shape ? gpnpu_shape_parse(given.shape, shape, error) || options_misused(error)
                       : options_integer("--samples", given.samples, 1, GPNPU_MAX_INPUT_ELEMENTS,
                                         &shape->extents[1], error);
}

static bool check_size(const GpnpuShape *shape, int64_t rows, GError **error) {
    return (gpnpu_shape_elements(shape) * rows <= GPNPU_MAX_INPUT_ELEMENTS &&
            shape->rank < GPNPU_MAX_RANK) ||
           command_misuse(error, "the file would be past the limit of %d axes and %d elements",
                          GPNPU_MAX_RANK, GPNPU_MAX_INPUT_ELEMENTS);
}

/* The rows take the place of a batch of one, where the shape begins with that. */
static bool save_rows(const GPtrArray *runs, const GpnpuShape *shape, GError **error) {
    GpnpuShape stacked = {1, {runs->len}};
    for (int axis = shape->extents[0] == 1; axis < shape->rank; axis++)
        stacked.extents[stacked.rank++] = shape->extents[axis];
    g_autoptr(GpnpuTensor) rows = gpnpu_tensor_new(&stacked);
    int64_t elements = gpnpu_shape_elements(shape);
    for (guint row = 0; row < runs->len; row++) {
        const GpnpuTensor *tensor = ((const GPtrArray *)runs->pdata[row])->pdata[0];
        memcpy(rows->data + row * elements, tensor->data, (size_t)elements * sizeof(float));
    }
    return gpnpu_npy_save(rows, given.output, error);
}

static bool run(char **arguments, GError **error) {
    g_autoptr(GPtrArray) inputs = gpnpu_inputs_list((const char *const *)arguments);
    GpnpuModelSource source = {.calibration = inputs, .pixels.std = {1, 1, 1}};
    GpnpuNamedShape input = {.name = "decoded"};
    if (!parse_shape(&input.shape, error) || !check_size(&input.shape, inputs->len, error) ||
        !options_media(&source, error) ||
        !outputs_claim_kind(given.output, &output_tensor, error) ||
        !outputs_spare_inputs(inputs, error))
        return false;
    g_autoptr(GArray) shapes = g_array_new(FALSE, FALSE, sizeof(GpnpuNamedShape));
    g_array_append_val(shapes, input);
    g_autoptr(GPtrArray) runs = gpnpu_source_read(&source, shapes, error);
    return runs && check_size(&input.shape, runs->len, error) &&
           save_rows(runs, &input.shape, error);
}

static const GOptionEntry options[] = {
    OPTION_TEXT("output", 'o', given.output, "FILE.npy", "The file to write"),
    OPTION_TEXT("samples", 0, given.samples, "N", "Cut or lengthen each clip to this"),
    OPTION_TEXT("shape", 0, given.shape, "1x3x224x224", "Or fit each picture to this input"),
    {0},
};

const Command command_decode = {
    .name = "decode",
    .synopsis = "INPUT... --samples N | --shape 1x3x224x224 -o FILE.npy",
    .summary = "Turn clips or pictures into a .npy file, as a program would get them",
    .description =
        "Writes a float32 array with a row for each picture, or for the first window of\n"
        "each clip, just as 'gpnpu run' would make it. Without --mean and --std, pixels\n"
        "stay 0 to 255.",
    .example = "gpnpu decode clips/ --samples 63840 -o clips.npy\n"
               "gpnpu decode photos/ --shape 1x3x224x224 --std 255 -o photos.npy",
    .options = options,
    .shared_options = {audio_options},
    .least_arguments = 1,
    .most_arguments = COMMAND_ANY_COUNT,
    .run = run,
};
