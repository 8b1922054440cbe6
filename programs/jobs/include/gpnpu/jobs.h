/* Whole jobs, as the command and the Python package run them: reading inputs, running many of them
 * on threads, validating against float, evaluating a detector and sweeping machines.
 *
 * Results, warnings and progress reach the caller on its own thread, in input order. A job's
 * memory does not grow with the number of runs. docs/inputs.md states the limits. */
#ifndef GPNPU_JOBS_H
#define GPNPU_JOBS_H

#include <gpnpu/compile.h>
#include <gpnpu/profile.h>
#include <gpnpu/sim.h>
#include <gpnpu/technology.h>

enum {
    GPNPU_MAX_INPUT_ELEMENTS = 1 << 27,
    GPNPU_MAX_THREADS = 1024,
    GPNPU_MAX_SWEEP_POINTS = 1000000,
};

/* Files */

/* Writes a .npy file of float32 or, for a tensor that has `integers`, of int32. */
bool gpnpu_npy_save(const GpnpuTensor *tensor, const char *path, GError **error);

/* Inputs */

typedef struct {
    GArray *samples; /* floats; the caller makes it and takes from its start; the decoder appends */
    int source_rate_hz, source_channels;
    void *place; /* where the decoder may keep its place in the file; starts as NULL */
    GDestroyNotify free_place; /* which the caller then calls on it at the end */
} GpnpuClip;

/* The library decodes no audio itself. A decoder gives mono samples at `sample_rate_hz`, and may
 * stop once the clip holds more than `most_samples`. One that keeps its place is called again for
 * more; any other starts again, for the whole clip. Errors leave out the path. Threads share it. */
typedef bool (*GpnpuAudioDecoder)(const char *path, int sample_rate_hz, int64_t most_samples,
                                  GpnpuClip *clip, GError **error);

typedef struct {
    int width, height; /* as wanted; the decoder replaces a 0 with the picture's own */
    GpnpuFit fit;      /* CROP, STRETCH or LETTERBOX */
    uint8_t *planes;   /* red, green and blue, each row by row; the caller frees it with g_free */
    int source_width, source_height;
} GpnpuPicture;

/* Nor does it decode pictures. A decoder gives one upright. Errors leave out the path. */
typedef bool (*GpnpuPictureDecoder)(const char *path, GpnpuPicture *picture, GError **error);

/* What one run starts from, or several: the rows of a stack of tensors, the windows of a clip. */
typedef struct {
    char *name;
    /* A GpnpuTensor for each of the program's inputs, or NULL to read the path `name`. */
    GPtrArray *tensors;
    /* A clip or picture from a folder that holds other kinds too, such as an album's cover. It is
     * passed over unless it is the kind that the program takes. */
    bool incidental;
} GpnpuInput;

/* Takes a reference to `tensors`, which may be NULL. */
GpnpuInput *gpnpu_input_new(const char *name, GPtrArray *tensors);
void gpnpu_input_free(GpnpuInput *input);

/* An array that owns the GpnpuInputs that `paths`, which ends with NULL, stands for: a folder gives
 * its entries in name order, numbers by their value. A path that is no good fails when it is read.
 */
GPtrArray *gpnpu_inputs_list(const char *const *paths);

/* Compiling */

/* A model, and the inputs to calibrate it on. */
typedef struct {
    const char *path;
    GpnpuLoadOptions load;        /* its example is the first calibration input */
    const GPtrArray *calibration; /* of GpnpuInput; may be NULL */
    GpnpuAudioDecoder decoder;
    int sample_rate_hz; /* 0 for 16 kHz */
    GpnpuFit fit;
    GpnpuPictureDecoder picture_decoder;
    GpnpuPixels pixels;       /* without `std`, an 8-bit input takes pixels as they are */
    const char *const *fixed; /* as a GpnpuJob's; the program is for these values only */
    int hop_samples;          /* as a GpnpuProgram's */
} GpnpuModelSource;

/* As gpnpu_model_declared_inputs, with the shapes that the source gives. */
GArray *gpnpu_source_inputs(const GpnpuModelSource *source, GError **error);
/* Loads the model. `calibration` gets what GpnpuCompileOptions takes, or NULL if there is none. */
GpnpuModel *gpnpu_source_load(const GpnpuModelSource *source, GPtrArray **calibration,
                              GError **error);
/* Only reads the calibration inputs, for inputs of these GpnpuNamedShapes. */
GPtrArray *gpnpu_source_read(const GpnpuModelSource *source, const GArray *shapes, GError **error);
/* gpnpu_quantise, told which inputs take audio or pictures, so that they hold any such file. */
GpnpuQuantised *gpnpu_source_quantise(const GpnpuModelSource *source, const GpnpuModel *model,
                                      const GpnpuCompileOptions *options, GError **error);
/* gpnpu_generate, for a program that takes audio and pictures as its calibration did. */
GpnpuProgram *gpnpu_source_generate(const GpnpuModelSource *source, const GpnpuQuantised *quantised,
                                    const GpnpuMachine *machine, const GpnpuCompileOptions *options,
                                    GError **error);
/* From "latency" or "throughput". */
bool gpnpu_core_mode_parse(const char *text, GpnpuCoreMode *mode, GError **error);

/* Running */

/* A clip that is longer than the program's input is covered by windows, a hop apart or back to
 * back. The last ends at the clip's end or, where state is fed back, is padded. Anything else
 * counts as one window. */
typedef struct {
    int64_t index;
    double start_seconds;
    bool is_last;
} GpnpuWindow;

/* How one run went. It lasts only for the call that it is passed to. */
typedef struct {
    int64_t position; /* among the inputs, or in the protocol or grid */
    const char *input;
    const GError *error; /* which names the input; NULL where there is a run */
    const GpnpuRun *run;
    double host_seconds;
    const GPtrArray *reference; /* in a validation, a float GpnpuTensor for each output */
    GpnpuWindow window;
    /* In a stack of tensors, where `input` is "PATH[ROW]"; the step's number, in one that follows
     * the last input; otherwise -1. */
    int64_t row;
} GpnpuResult;

/* For a run that is `saturated`: a line that names the tensor and says what to do. The caller frees
 * it. */
char *gpnpu_saturation_advice(const GpnpuRun *run);

/* Only `program` is required. The lists of strings end with NULL. */
typedef struct {
    const GpnpuProgram *program;
    const char *program_name;
    const GpnpuMachine *machine; /* NULL for the program's own */
    GpnpuRunOptions options;     /* with `trace`, the job keeps to the caller's thread */
    int threads;                 /* 0 for one on each processor */
    GpnpuAudioDecoder decoder;
    /* "OUTPUT=INPUT": each run's output becomes the next run's input. The first run takes its own,
     * or zeros. A failure breaks the chain, so it ends the job. A stream carries its own feeds on
     * the device, and starts afresh for each clip. */
    const char *const *feeds;
    const char *const *fixed; /* "INPUT=VALUE": the same tensor file, or number, for every run */
    GpnpuProfile *profile;    /* gets every run */
    /* Hears of every run, good or bad. Returning false ends the job with that error. */
    bool (*on_result)(void *user, const GpnpuResult *result, GError **error);
    /* Runs instead of gpnpu_simulator_run, on the caller's thread, as a debugger needs. */
    GpnpuRun *(*simulate)(void *user, GpnpuSimulator *simulator, const GpnpuTensor *const *inputs,
                          int input_count, const GpnpuRunOptions *options, GError **error);
    void *user;
    const GpnpuObserver *observer;
    GpnpuPictureDecoder picture_decoder;
    bool first_window_only;            /* leaves out the rest of a long clip */
    const GpnpuTechnology *technology; /* for the profile's area and energy; NULL for the default */
    int hop_samples;                   /* 0 for the program's */
    /* Unless 0, how many runs to make. Those after the last input have only what is fed or fixed.
     */
    int64_t steps;
    /* Of the program, to run on; or NULL. With it, a stream goes on from one job to the next. */
    GpnpuSimulator *simulator;
} GpnpuJob;

/* Runs an array of GpnpuInput. An input that cannot be read, or faults, is a result like any other;
 * the job itself fails when it is cancelled or cannot record. The runs of a program that was
 * compiled without calibration have no outputs. */
bool gpnpu_job_run(const GpnpuJob *job, const GPtrArray *inputs, GError **error);

/* Validating */

/* How far simulated values lie from float ones. Start from zeros. */
typedef struct {
    int64_t elements;
    double reference_energy, error_energy; /* sums of squares */
    double absolute_error_sum, worst_error;
} GpnpuDeviation;

/* The tensors have equally many elements, or differ along one axis, where what one lacks is 0. */
void gpnpu_deviation_add(GpnpuDeviation *deviation, const GpnpuTensor *reference,
                         const GpnpuTensor *simulated);
double gpnpu_deviation_mse(const GpnpuDeviation *deviation);
/* How far the reference stands above the error; infinite where there is none. */
double gpnpu_deviation_decibels(const GpnpuDeviation *deviation);

/* One of an output's GpnpuParts. */
typedef struct {
    int output;
    int64_t first, count; /* its indices along the port's `part_axis` */
    GpnpuDeviation deviation;
    /* As gpnpu_deviation_decibels, except where the float values are all but zero. They then count
     * as 0.001 or, where the part's format reaches less than 1, as a thousandth of that. */
    double decibels;
} GpnpuPartDeviation;

/* Pooled over all runs. The first two are arrays of GpnpuDeviation, which follow the program's
 * outputs and its tensors. A tensor that cannot be compared has no elements. */
typedef struct {
    GArray *outputs, *tensors;
    GArray *parts; /* GpnpuPartDeviation, for the outputs that have several, in order */
    int64_t run_count;
} GpnpuValidation;

/* Fails, naming the worst, unless every output and every part stands so far above its error. */
bool gpnpu_validation_check(const GpnpuValidation *validation, const GpnpuProgram *program,
                            double least_decibels, GError **error);
void gpnpu_validation_free(GpnpuValidation *validation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuValidation, gpnpu_validation_free)

/* Loads the model that the job's program was compiled from, at the program's shapes. The first of
 * `inputs` that can be read gives the values that compiling froze. It may be NULL, like
 * `kernel_files`. Any other model is refused, even one that differs only in its weights. */
GpnpuModel *gpnpu_job_load_model(const GpnpuJob *job, const char *path, const GPtrArray *inputs,
                                 const char *const *kernel_files, GError **error);

/* Like gpnpu_job_run, with the float reference beside each run. In a chain of feeds, the reference
 * carries its own state. */
GpnpuValidation *gpnpu_job_validate(const GpnpuJob *job, const GpnpuModel *model,
                                    const GPtrArray *inputs, GError **error);

/* Studies are jobs too, and build on all of the above. */
#include <gpnpu/studies.h>

#endif
