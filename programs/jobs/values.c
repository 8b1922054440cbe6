/* Reads the values of options as people type them, for the command and for lowering cases. */
#include <gpnpu/values.h>

#include <inttypes.h>
#include <math.h>

bool gpnpu_real_parse(const char *option, const char *text, double *value, GError **error) {
    if (!text)
        return true;
    char *end = NULL;
    *value = g_ascii_strtod(text, &end);
    return (end != text && !*end && isfinite(*value)) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s takes a number, not '%s'", option, text);
}

bool gpnpu_integer_parse(const char *option, const char *text, int64_t least, int64_t most,
                         int64_t *value, GError **error) {
    if (!text)
        return true;
    g_autoptr(GString) digits = g_string_new(text);
    if (g_regex_match_simple("^\\d{1,3}(,\\d{3})+$", text, G_REGEX_RAW, 0))
        g_string_replace(digits, ",", "", 0);
    double number = 0;
    if (!gpnpu_real_parse(option, digits->str, &number, NULL) || number != floor(number) ||
        number < (double)least || number > (double)most)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                          option, least, most, text);
    *value = (int64_t)number;
    return true;
}

bool gpnpu_choice_parse(const char *option, const char *text, const char *choices, int *value,
                        GError **error) {
    if (!text)
        return true;
    g_auto(GStrv) words = g_strsplit(choices, "|", -1);
    for (*value = 0; words[*value]; ++*value)
        if (g_ascii_strcasecmp(words[*value], text) == 0)
            return true;
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s takes %s, not '%s'", option, choices, text);
}

bool gpnpu_shape_parse(const char *text, GpnpuShape *result, GError **error) {
    const char *equals = strrchr(text, '=');
    g_auto(GStrv) extents = g_strsplit_set(equals ? equals + 1 : text, "xX,", -1);
    GpnpuShape shape = {.rank = (int)g_strv_length(extents)};
    bool valid = shape.rank > 0 && shape.rank <= GPNPU_MAX_RANK;
    for (int64_t axis = 0, room = GPNPU_MAX_INPUT_ELEMENTS; valid && axis < shape.rank; axis++) {
        valid = gpnpu_integer_parse("", extents[axis], 1, room, &shape.extents[axis], NULL);
        room /= MAX(shape.extents[axis], 1);
    }
    if (!valid)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "--shape takes NAME=1x63840, of at most %d elements, not '%s'",
                          GPNPU_MAX_INPUT_ELEMENTS, text);
    *result = shape;
    return true;
}

static void clear_named_shape(void *element) {
    g_free(((GpnpuNamedShape *)element)->name);
}

GArray *gpnpu_shapes_parse(const char *const *texts, GError **error) {
    g_autoptr(GArray) shapes = g_array_new(FALSE, FALSE, sizeof(GpnpuNamedShape));
    g_array_set_clear_func(shapes, clear_named_shape);
    for (; texts && *texts; texts++) {
        GpnpuNamedShape named = {0};
        if (!gpnpu_shape_parse(*texts, &named.shape, error))
            return NULL;
        const char *equals = strrchr(*texts, '=');
        named.name = equals ? g_strndup(*texts, (size_t)(equals - *texts)) : NULL;
        g_array_append_val(shapes, named);
    }
    return g_steal_pointer(&shapes);
}

bool gpnpu_target_snr_parse(const char *text, GpnpuCompileOptions *options, GError **error) {
    if (!text)
        return true;
    if (options->precision != GPNPU_PRECISION_AUTO)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "--target-snr goes with --precision auto");
    return gpnpu_real_parse("--target-snr", text, &options->target_snr_db, error) &&
           (options->target_snr_db > 0 ||
            gpnpu_fail(error, GPNPU_ERROR_INPUT, "--target-snr must be above 0, not '%s'", text));
}

/* "A" or "A,B,C", with any spaces or brackets that come along from a training script. */
static bool parse_triple(const char *option, const char *text, double *values, GError **error) {
    g_autofree char *bare = g_strstrip(g_strdelimit(g_strdup(text), "[]()", ' '));
    g_auto(GStrv) words = g_strsplit(bare, ",", -1);
    guint count = g_strv_length(words);
    bool valid = count == 1 || count == 3;
    for (guint channel = 0; valid && channel < 3; channel++)
        valid =
            gpnpu_real_parse(option, g_strstrip(words[channel % count]), &values[channel], NULL);
    return valid || gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s takes one number or three, not '%s'",
                               option, text);
}

static bool parse_pixels(const GpnpuMediaText *text, GpnpuPixels *pixels, GError **error) {
    int colour = GPNPU_COLOUR_RGB;
    if (!gpnpu_choice_parse("--colour", text->colour, GPNPU_COLOUR_CHOICES, &colour, error))
        return false;
    pixels->colour = (GpnpuColour)colour;
    if (!text->mean && !text->std)
        return true;
    if (!parse_triple("--mean", text->mean ? text->mean : "0", pixels->mean, error) ||
        !parse_triple("--std", text->std ? text->std : "1", pixels->std, error))
        return false;
    for (int channel = 0; channel < 3; channel++) {
        double mean = pixels->mean[channel], std = pixels->std[channel];
        if (std <= 0)
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "--std must be above 0, not '%s'",
                              text->std);
        /* No model takes pixels of up to 1,000: these are a training script's, for 0 to 1. */
        if (mean > 0 && mean < 1 && std < 1)
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "--mean and --std are for pixels of 0 to 255; for %g and %g on a "
                              "scale of 0 to 1, give %g and %g",
                              mean, std, mean * UINT8_MAX, std * UINT8_MAX);
    }
    return true;
}

bool gpnpu_media_parse(const GpnpuMediaText *text, GpnpuModelSource *source, GError **error) {
    int64_t sample_rate_hz = 0;
    int fit = GPNPU_FIT_REPEAT;
    if (!gpnpu_integer_parse("--sample-rate", text->sample_rate, GPNPU_LOWEST_RATE_HZ,
                             GPNPU_HIGHEST_RATE_HZ, &sample_rate_hz, error) ||
        !gpnpu_choice_parse("--fit", text->fit, GPNPU_FIT_CHOICES, &fit, error))
        return false;
    source->sample_rate_hz = (int)sample_rate_hz;
    source->fit = (GpnpuFit)fit;
    return parse_pixels(text, &source->pixels, error);
}
