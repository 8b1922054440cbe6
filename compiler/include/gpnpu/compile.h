/* The compiler, in three steps: load a model, quantise it once, and generate a program for any
 * number of machines.
 *
 *     GpnpuModel *model = gpnpu_model_load(path, NULL, &error);
 *     GpnpuQuantised *quantised = gpnpu_quantise(model, &options, &error);
 *     GpnpuProgram *program = gpnpu_generate(quantised, &machine, &options, &error);
 *
 * Options may be NULL or zeroed for the defaults. Nothing here changes a model or a quantised model
 * once it is made, so threads may share them. */
#ifndef GPNPU_COMPILE_H
#define GPNPU_COMPILE_H

#include <gpnpu/model.h>

typedef struct GpnpuQuantised GpnpuQuantised;

typedef enum {
    GPNPU_PRECISION_AUTO, /* wider formats where the calibration data shows that they pay */
    GPNPU_PRECISION_INT8, /* every MAC at 8 bits */
    GPNPU_PRECISION_HIGH, /* the closest to float */
} GpnpuPrecision;

/* From "auto", "int8" or "high". */
bool gpnpu_precision_parse(const char *text, GpnpuPrecision *precision, GError **error);

typedef struct {
    const char *name;
    const char *summary;
    bool optimises; /* it has a switch, and -O0 leaves it out */
    bool back_end;  /* it belongs to gpnpu_generate, so a sweep need not quantise again */
} GpnpuPass;

/* Every pass, in the order that they run, as an array of GpnpuPass that the caller frees. */
GArray *gpnpu_compiler_passes(void);

/* What an input's kind of file can bring, whatever the calibration data shows. */
typedef struct {
    bool audio;       /* of any depth and loudness */
    double low, high; /* of a picture's pixels; both 0 where they are not known */
} GpnpuInputKind;

/* The lists of strings end with NULL, or are NULL. */
typedef struct {
    GpnpuPrecision precision;
    /* Calibration inputs: for each run, a GPtrArray with a GpnpuTensor for each input. With neither
     * these nor ranges, a model that is not already quantised compiles with a warning. */
    const GPtrArray *calibration; /* a decoder's states may all be NULL */
    const char *ranges_path;      /* as gpnpu_quantised_ranges writes; overrides what it names */
    /* "NAME=TYPE" or "NAME=TYPE:SCALE[:ZERO_POINT]", for a tensor or a node of the model. NAME
     * may be a pattern, with * and ?. */
    const char *const *pins;

    bool unoptimised;                   /* -O0 */
    const char *const *disabled_passes; /* by name */
    const char *const *enabled_passes;  /* by name, on top of -O0 */
    const char *const *dump_after;      /* names of passes, or "all" */
    void (*dump)(void *user, const char *pass, const char *text);
    void *dump_user;

    GpnpuCoreMode core_mode;
    const GpnpuObserver *observer;

    /* How far below each output's signal GPNPU_PRECISION_AUTO keeps the noise, whatever that costs.
     * 0 for the default. */
    double target_snr_db;
    const GpnpuInputKind *input_kinds; /* one for each input, or NULL */
    /* The same model at another length of a free axis, whose calibration stands in for data and
     * ranges. Quantising fails where the two do not have the same tensors. */
    const GpnpuQuantised *like;
    /* Steps after the first start warm. A model that was loaded with feeds is always a stream. */
    bool stream;
    /* "NAME=DATAFLOW", "NAME=TILE" or "NAME=DATAFLOW:TILE", for a layer by its region's name, which
     * may be a pattern. */
    const char *const *plans;
} GpnpuCompileOptions;

/* Optimises the graph, calibrates it and picks every format. None of that depends on the machine.
 * The model must outlive the result. */
GpnpuQuantised *gpnpu_quantise(const GpnpuModel *model, const GpnpuCompileOptions *options,
                               GError **error);
void gpnpu_quantised_free(GpnpuQuantised *quantised);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuQuantised, gpnpu_quantised_free)

/* The model that it was made from, or NULL where it was loaded. */
const GpnpuModel *gpnpu_quantised_model(const GpnpuQuantised *quantised);

/* Plans memory and writes the code. Of the options it reads the switches, the dumps, the core mode,
 * `stream` and the observer. */
GpnpuProgram *gpnpu_generate(const GpnpuQuantised *quantised, const GpnpuMachine *machine,
                             const GpnpuCompileOptions *options, GError **error);

/* Reads a tile program, and returns its text after one pass of the back end. The caller frees that.
 * `quantised` has the nodes that its kernel calls name, or is NULL where it has none. */
char *gpnpu_run_tile_pass(const GpnpuQuantised *quantised, const char *text, const char *pass,
                          const GpnpuMachine *machine, const GpnpuCompileOptions *options,
                          GError **error);

/* A convolution, matrix product or recurrent layer. */
typedef struct {
    const char *name;      /* of its tensor */
    const char *source;    /* the model's nodes that it stands for, one a line */
    const char *operation; /* "conv", "matmul" or "recurrent" */
    GpnpuShape shape;
    int64_t macs;
    GpnpuType input_type, weight_type;
} GpnpuLayerSummary;

typedef struct {
    const char *name;
    GpnpuShape shape;
    float low, high; /* as calibrated */
    GpnpuFormat format;
} GpnpuTensorSummary;

/* Arrays of GpnpuLayerSummary and GpnpuTensorSummary, in the order that they run. They belong to
 * `quantised`. */
const GArray *gpnpu_quantised_layers(const GpnpuQuantised *quantised);
const GArray *gpnpu_quantised_tensors(const GpnpuQuantised *quantised);

/* How far an output stands above its error: its worst part, where it has parts. */
typedef struct {
    const char *output;
    double snr_db; /* infinite where there was no error */
    bool measured; /* on some of the calibration inputs; otherwise worked out, for all outputs as
                      one */
} GpnpuEstimate;

/* An array of those, which belongs to `quantised`. It is empty where there is nothing to go by. */
const GArray *gpnpu_quantised_estimates(const GpnpuQuantised *quantised);

/* Writes the quantised graph, so that it can be generated for any machine without the model or its
 * data. `program` is one that was generated from it, whose way of reading inputs is kept too. */
bool gpnpu_quantised_save(const GpnpuQuantised *quantised, const GpnpuProgram *program,
                          const char *path, GError **error);
bool gpnpu_is_quantised_file(const char *path);
/* The result has no model, no estimates and no ranges. */
GpnpuQuantised *gpnpu_quantised_load(const char *path, GError **error);

/* What calibration found, as the JSON text of a range file. The caller frees it. */
char *gpnpu_quantised_ranges(const GpnpuQuantised *quantised);

#endif
