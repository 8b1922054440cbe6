/* What a program or model takes, and the checks of a run's tensors against that. */
#ifndef GPNPU_JOBS_READER_H
#define GPNPU_JOBS_READER_H

#include <gpnpu/jobs.h>

/* A vector this long is taken for a signal. */
enum { READER_LEAST_SIGNAL_SAMPLES = 4000 };

/* One input of the program or model. */
typedef struct {
    const char *name;
    GpnpuShape shape;   /* a free axis has the extent -1 */
    bool whole;         /* it takes integers */
    double reach;       /* the largest magnitude that it is meant for; 0 where unknown */
    const char *frozen; /* the only values that the program is right for, or NULL */
    GpnpuTensor *fixed; /* its value in every run, or NULL */
    int fed_by;         /* the output that it takes from the run before, or -1 */
} ReaderPort;

/* Threads may share it, but for reader_tell. */
typedef struct {
    int port_count;
    ReaderPort *ports;
    bool chained;   /* some port is fed back */
    bool is_stream; /* runs after the first start warm */
    int hop_samples;
    GpnpuAudioDecoder decoder;
    GpnpuPictureDecoder picture_decoder;
    int sample_rate_hz;
    GpnpuFit fit;
    GpnpuPixels pixels;
    unsigned notes_told; /* a bit for each Note */
} Reader;

/* What may be said of an input that was read. */
typedef enum {
    /* Of the first such file only. */
    NOTE_RESAMPLED,
    NOTE_MIXED_DOWN,
    NOTE_CUT,
    NOTE_LENGTHENED,
    NOTE_CROPPED,
    /* Of each input that holds too little to judge. */
    NOTE_SILENT,
    NOTE_BRIEF,
    NOTE_COUNT
} Note;

/* What one run starts from. */
typedef struct {
    GPtrArray *tensors; /* owns one for each port */
    char *notes[NOTE_COUNT];
} Reading;

void reading_clear(Reading *reading);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reading, reading_clear)

/* `shapes` is an array of GpnpuNamedShape. It must outlive the reader, like the job's program. */
Reader *reader_for_model(const GArray *shapes, const GpnpuModelSource *source, GError **error);
Reader *reader_for_job(const GpnpuJob *job, GError **error);
void reader_free(Reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reader, reader_free)

/* The port that takes a single file: the needy one, or else the first that is not fixed; or -1. */
int reader_file_port(const Reader *reader);
/* The first port that a run has nothing for unless it is given something, or NULL. */
const ReaderPort *reader_needy_port(const Reader *reader);

/* Whether the shapes differ only in axes of extent 1, or `given` is flat. */
bool reader_shape_fits(const GpnpuShape *given, const GpnpuShape *wanted);
bool reader_shape_is_free(const GpnpuShape *shape);

/* Adds the tensors that are fixed or fed back, and checks all. Errors leave out the input's name.
 */
bool reader_complete(const Reader *reader, Reading *reading, GError **error);

/* Passes on, as warnings, those of the reading's notes that are news. */
void reader_tell(Reader *reader, const char *input_name, const Reading *reading,
                 const GpnpuObserver *observer);

/* The index of the GpnpuPort called `name`, or -1 with an error that lists the names. `kind` is
 * "input" or "output". */
int reader_find_port(const GArray *ports, const char *name, const char *kind, GError **error);

/* Fails for a saved quantised graph, which only `compile` takes in place of a model (source.c). */
bool source_check_is_model(const char *path, GError **error);

/* The largest magnitude that it holds. */
double reader_format_reach(const GpnpuFormat *format);

/* Reads a .npy or .pb file. `name`, unless NULL, gets the name that it gives its tensor, if any. */
GpnpuTensor *reader_load_tensor(const char *path, char **name, GError **error);

#endif
