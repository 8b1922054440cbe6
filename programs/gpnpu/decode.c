/* gpnpu decode: clips as the tensor that a program would be given, for NumPy to read. */
#include "compilation.h"

static struct { char *output, *samples; } given;

static bool save_rows(const GPtrArray *runs, int64_t samples, GError **error) {
    g_autoptr(GpnpuTensor) rows = gpnpu_tensor_new(&(GpnpuShape){2, {runs->len, samples}});
    for (guint row = 0; row < runs->len; row++) {
        const GpnpuTensor *clip = ((const GPtrArray *)runs->pdata[row])->pdata[0];
        memcpy(rows->data + row * samples, clip->data, (size_t)samples * sizeof(float));
    }
    return gpnpu_npy_save(rows, given.output, error);
}

static bool run(char **arguments, GError **error) {
    if (!given.output || !given.samples)
        return command_misuse(error, "decode needs --samples N and -o FILE.npy");
    g_autoptr(GPtrArray) inputs = gpnpu_inputs_list((const char *const *)arguments);
    GpnpuModelSource source = {.calibration = inputs};
    int64_t samples = 0;
    if (!options_integer("--samples", given.samples, 1, GPNPU_MAX_INPUT_ELEMENTS / inputs->len,
                         &samples, error) ||
        !options_audio(&source, error) ||
        !outputs_claim_kind(given.output, &output_tensor, error) ||
        !outputs_spare_inputs(inputs, error))
        return false;
    g_autoptr(GArray) shapes = g_array_new(FALSE, FALSE, sizeof(GpnpuNamedShape));
    g_array_append_vals(shapes, &(GpnpuNamedShape){.name = "samples", .shape = {2, {1, samples}}},
                        1);
    g_autoptr(GPtrArray) runs = gpnpu_source_read(&source, shapes, error);
    return runs && save_rows(runs, samples, error);
}

static const GOptionEntry options[] = {
    OPTION_TEXT("output", 'o', given.output, "FILE.npy", "The file to write"),
    OPTION_TEXT("samples", 0, given.samples, "N", "Cut or lengthen each clip to this"),
    {0},
};

const Command command_decode = {
    .name = "decode",
    .synopsis = "INPUT... --samples N -o FILE.npy",
    .summary = "Turn clips into a .npy file, as a program would hear them",
    .description =
        "Writes a float32 array with a row for each clip: mono, at the sample rate, and\n"
        "cut or lengthened just as 'gpnpu run' would.",
    .example = "gpnpu decode clips/ --samples 63840 -o clips.npy",
    .options = options,
    .shared_options = {audio_options},
    .least_arguments = 1,
    .most_arguments = COMMAND_ANY_COUNT,
    .run = run,
};
