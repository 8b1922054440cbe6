/* What to compile and how, as the options say. */
#ifndef GPNPU_COMPILATION_H
#define GPNPU_COMPILATION_H

#include "options.h"

extern const GOptionEntry compiler_options[]; /* --calibrate, --precision and the like */
extern const GOptionEntry state_options[];    /* --stream, --feed, --input, --hop */
extern const GOptionEntry audio_options[];    /* --sample-rate, --fit, and those for pictures */

/* Sets how `source` reads audio and pictures, and whom it tells. */
bool options_media(GpnpuModelSource *source, GError **error);

/* The name of an option that was given, and that a saved quantised graph has settled; or NULL. */
const char *options_first_for_quantiser(void);

typedef struct {
    GpnpuModelSource source;
    GpnpuCompileOptions options;
    GPtrArray *inputs; /* behind `source` */
    GArray *shapes;
} Compilation;

/* `compilation` starts as zeros, and must be cleared even after a failure. */
bool options_compilation(const char *model_path, Compilation *compilation, GError **error);
void compilation_clear(Compilation *compilation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Compilation, compilation_clear)

#endif
