/* The values of options, as people type them. An error names the option. */
#ifndef GPNPU_VALUES_H
#define GPNPU_VALUES_H

#include <gpnpu/jobs.h>

/* These leave `value` alone where `text` is NULL. An integer may be typed as "1,000" or "2e9". */
bool gpnpu_real_parse(const char *option, const char *text, double *value, GError **error);
bool gpnpu_integer_parse(const char *option, const char *text, int64_t least, int64_t most,
                         int64_t *value, GError **error);
/* The index of `text` in `choices`, which is written "a|b|c". */
bool gpnpu_choice_parse(const char *option, const char *text, const char *choices, int *value,
                        GError **error);
/* Call it once the options have their precision. */
bool gpnpu_target_snr_parse(const char *text, GpnpuCompileOptions *options, GError **error);

/* The shape in "1x63840" or "NAME=1x63840". */
bool gpnpu_shape_parse(const char *text, GpnpuShape *shape, GError **error);
/* An array that owns a GpnpuNamedShape for each such text. `texts` is NULL, or ends with it. */
GArray *gpnpu_shapes_parse(const char *const *texts, GError **error);

#define GPNPU_FIT_CHOICES "repeat|pad|crop|stretch|letterbox"
#define GPNPU_COLOUR_CHOICES "rgb|bgr|grey"
enum { GPNPU_LOWEST_RATE_HZ = 1000, GPNPU_HIGHEST_RATE_HZ = 768000 };

/* The options of these names. Each may be NULL. */
typedef struct {
    char *sample_rate, *fit, *colour, *mean, *std;
} GpnpuMediaText;

/* Sets how `source` makes inputs of audio and pictures. */
bool gpnpu_media_parse(const GpnpuMediaText *text, GpnpuModelSource *source, GError **error);

#endif
