/* Makes a run's tensors from a GpnpuInput, and checks them. */
#ifndef GPNPU_JOBS_READER_H
#define GPNPU_JOBS_READER_H

#include <gpnpu/jobs.h>

/* One input of the program or model. */
typedef struct {
    const char *name;
    GpnpuShape shape;             /* a free axis has the extent -1 */
    double range_low, range_high; /* that it is meant for; both 0 where unknown */
    double held_low, held_high;   /* that its format can hold */
    const char *frozen;           /* the only values that the program is right for, or NULL */
    GpnpuTensor *fixed;           /* its value in every run, or NULL */
    int fed_by;                   /* the output that it takes from the run before, or -1 */
} ReaderPort;

/* Threads may share it for reader_read. */
typedef struct {
    int port_count;
    ReaderPort *ports;
    GpnpuAudioDecoder decoder;
    int sample_rate_hz;
    GpnpuFit fit;
    unsigned notes_told; /* a bit for each Note */
} Reader;

/* What may be said of an input that was read. */
typedef enum {
    /* Of the first such clip only. */
    NOTE_RESAMPLED,
    NOTE_MIXED_DOWN,
    NOTE_CUT,
    NOTE_LENGTHENED,
    /* Of each input whose result is not to be trusted. */
    NOTE_SILENT,
    NOTE_BRIEF,
    NOTE_OUT_OF_RANGE,
    NOTE_COUNT
} Note;

typedef struct {
    GPtrArray *tensors; /* owns one for each port */
    char *notes[NOTE_COUNT];
} Reading;

/* `shapes` is an array of GpnpuNamedShape. It must outlive the reader, like the job's program. */
Reader *reader_for_model(const GArray *shapes, const GpnpuModelSource *source);
Reader *reader_for_job(const GpnpuJob *job, GError **error);
void reader_free(Reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reader, reader_free)

/* `reading` starts as zeros, and must be cleared even after a failure. */
bool reader_read(const Reader *reader, const GpnpuInput *input, Reading *reading, GError **error);
void reading_clear(Reading *reading);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reading, reading_clear)

/* Passes on, as warnings, those of the reading's notes that are news. */
void reader_tell(Reader *reader, const char *input_name, const Reading *reading,
                 const GpnpuObserver *observer);

/* The index of the GpnpuPort called `name`, or -1 with an error that lists the names. `kind` is
 * "input" or "output". */
int reader_find_port(const GArray *ports, const char *name, const char *kind, GError **error);

/* clip.c */

/* Decodes the clip at `path` and fits it to `shape`. Where that has a free axis, the clip keeps its
 * length. Errors leave out the path. */
GpnpuTensor *clip_read(const Reader *reader, const char *path, const GpnpuShape *shape,
                       Reading *reading, GError **error);

#endif
