/* Lowering cases: a small graph in the compiler's IR text, with comments that say how to compile it
 * and what must come of that. docs/lowering-tests.md has the format. */
#ifndef GPNPU_LOWERING_H
#define GPNPU_LOWERING_H

#include <gpnpu/base.h>

/* May be NULL or zeroed for the defaults. */
typedef struct {
    bool refresh;        /* rewrite the listings and cycles that the file records */
    int random_machines; /* further machines, on which it must give the integer reference's bits too
                          */
    uint32_t seed;       /* chooses those machines */
    const char *const *kernel_files; /* custom kernels to load; ends with NULL */
    bool on_rtl;                     /* run it there too, in lock-step */
} GpnpuCaseOptions;

typedef struct {
    char *failure;  /* NULL, or lines that say what is wrong */
    bool refreshed; /* the file was rewritten */
    bool ran;       /* false where it did not get as far as these two: */
    int64_t cycles;
    double decibels;    /* of the worst output, over its error against the float reference */
    int64_t rtl_cycles; /* 0 unless it ran there */
} GpnpuCaseResult;

/* Compiles, checks and simulates one case. Returns NULL only where the file cannot be read, has a
 * malformed directive or cannot be rewritten. */
GpnpuCaseResult *gpnpu_case_run(const char *path, const GpnpuCaseOptions *options, GError **error);
void gpnpu_case_result_free(GpnpuCaseResult *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuCaseResult, gpnpu_case_result_free)

/* `path` itself if it is no folder, or else the `.case` files in and below it, in name order, as an
 * array that owns the paths. */
GPtrArray *gpnpu_case_find(const char *path, GError **error);

#endif
