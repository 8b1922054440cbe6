/* Lowering cases: a small graph in the compiler's IR text, with comments that say how to compile it
 * and what must come of that. docs/lowering-tests.md has the format. */
#ifndef GPNPU_LOWERING_H
#define GPNPU_LOWERING_H

#include <gpnpu/jobs.h>

/* May be NULL or zeroed for the defaults. */
typedef struct {
    bool refresh;                    /* rewrite the listings and cycles that the file records */
    int random_machines;             /* further ones, which must give the same bits */
    uint32_t seed;                   /* chooses those machines */
    const char *const *kernel_files; /* custom kernels to load; ends with NULL */
    bool on_rtl;                     /* run it there too, in lock-step */
    GpnpuAudioDecoder decoder;       /* for cases that name clips or pictures */
    GpnpuPictureDecoder picture_decoder;
} GpnpuCaseOptions;

typedef struct {
    char *failure;      /* NULL, or lines that say what is wrong */
    bool refreshed;     /* the file was rewritten */
    bool ran;           /* false where it did not get as far as these two: */
    int64_t cycles;     /* of the slowest input */
    double decibels;    /* of the worst output against the float reference; NaN without one */
    int64_t rtl_cycles; /* 0 unless it ran there */
    double seconds;     /* that all this took */
} GpnpuCaseResult;

/* Compiles, checks and simulates one case. Returns NULL only where the file cannot be read, has a
 * malformed directive or cannot be rewritten. */
GpnpuCaseResult *gpnpu_case_run(const char *path, const GpnpuCaseOptions *options, GError **error);
void gpnpu_case_result_free(GpnpuCaseResult *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuCaseResult, gpnpu_case_result_free)

/* `path` itself if it is no folder, or else the `.case` files in and below it, in name order, as an
 * array that owns the paths. */
GPtrArray *gpnpu_case_find(const char *path, GError **error);

typedef struct {
    const GPtrArray *paths;
    GpnpuCaseOptions options;
    int threads; /* 0 for one on each processor */
    /* Hears of each case, in order and on the caller's thread. An unreadable one is a failure. */
    void (*on_result)(void *user, const char *path, const GpnpuCaseResult *result);
    void *user;
    const GpnpuObserver *observer;
} GpnpuCaseSuite;

/* Fails only when it is cancelled. */
bool gpnpu_case_suite_run(const GpnpuCaseSuite *suite, GError **error);

#endif
