/* What every part of libgpnpu shares: errors, tensors on the host, and number formats. */
#ifndef GPNPU_BASE_H
#define GPNPU_BASE_H

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A function that can fail returns false or NULL and sets a GError of this domain. The message is
 * one line that names the file, node or instruction, and the cause. */
#define GPNPU_ERROR (gpnpu_error_quark())
GQuark gpnpu_error_quark(void);

typedef enum {
    GPNPU_ERROR_INPUT,       /* unreadable, malformed or past a stated limit */
    GPNPU_ERROR_UNSUPPORTED, /* well formed, but not something that we compile */
    GPNPU_ERROR_CAPACITY,    /* does not fit the machine, or the host's memory */
    GPNPU_ERROR_FAULT,       /* the simulated program did something illegal */
    GPNPU_ERROR_CANCELLED,
} GpnpuErrorCode;

/* Sets `error` and returns false, so that a check and its message make one statement. */
bool gpnpu_fail(GError **error, GpnpuErrorCode code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* How long work reports to its caller. Either callback, or the whole observer, may be NULL. */
typedef struct {
    /* Returns false to cancel. `total` is 0 where it is not known. */
    bool (*progress)(void *user, const char *stage, int64_t done, int64_t total);
    void (*warning)(void *user, const char *message);
    void *user;
} GpnpuObserver;

/* Returns false, with GPNPU_ERROR_CANCELLED, where the observer cancels. */
bool gpnpu_observer_progress(const GpnpuObserver *observer, const char *stage, int64_t done,
                             int64_t total, GError **error);
void gpnpu_observer_warn(const GpnpuObserver *observer, const char *format, ...)
    G_GNUC_PRINTF(2, 3);

/* Reads a whole file, or pipe, of at most `most_bytes`. An error starts with the path. */
GBytes *gpnpu_file_load(const char *path, size_t most_bytes, GError **error);
/* Replaces a file in one step, or leaves it as it was. The new file has the old one's owner and
 * permissions. A device or pipe is simply written to. */
bool gpnpu_file_save(const char *path, const void *bytes, size_t length, GError **error);

/* All text is read through this. It gives a string without byte-order marks, whose lines end in a
 * plain "\n", and refuses what is not UTF-8. An error starts with `origin`. The caller frees it. */
char *gpnpu_text_decode(const void *bytes, size_t size, const char *origin, GError **error);
/* The same for a file, or pipe, of at most `most_bytes`. */
char *gpnpu_text_load(const char *path, size_t most_bytes, GError **error);

enum { GPNPU_MAX_RANK = 10 };

typedef struct {
    int rank;
    int64_t extents[GPNPU_MAX_RANK];
} GpnpuShape;

int64_t gpnpu_shape_elements(const GpnpuShape *shape);
bool gpnpu_shape_equal(const GpnpuShape *first, const GpnpuShape *second);
/* "1x400x60", or "scalar". The caller frees it. */
char *gpnpu_shape_text(const GpnpuShape *shape);

/* A row-major tensor on the host. `data` has every element as a float, which holds integers only up
 * to 2^24. So a tensor of integers or booleans also has them exactly, in `integers`. An element
 * there counts for as long as `data` holds the float nearest to it. */
typedef struct {
    GpnpuShape shape;
    float *data;
    int32_t *integers; /* or NULL */
} GpnpuTensor;

/* A tensor of zeros, without `integers` or with them. */
GpnpuTensor *gpnpu_tensor_new(const GpnpuShape *shape);
GpnpuTensor *gpnpu_tensor_new_integers(const GpnpuShape *shape);
/* A copy with other extents along the same axes: cut short, or filled up with zeros. */
GpnpuTensor *gpnpu_tensor_resized(const GpnpuTensor *tensor, const GpnpuShape *shape);
void gpnpu_tensor_free(GpnpuTensor *tensor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuTensor, gpnpu_tensor_free)

static inline double gpnpu_tensor_get(const GpnpuTensor *tensor, int64_t index) {
    if (tensor->integers && (float)tensor->integers[index] == tensor->data[index])
        return tensor->integers[index];
    return tensor->data[index];
}

/* In a tensor with `integers`, the value must be whole and within int32. */
static inline void gpnpu_tensor_set(GpnpuTensor *tensor, int64_t index, double value) {
    tensor->data[index] = (float)value;
    if (tensor->integers)
        tensor->integers[index] = (int32_t)value;
}

/* How the device stores one element. */
typedef enum { GPNPU_I8, GPNPU_U8, GPNPU_I16, GPNPU_U16, GPNPU_I32 } GpnpuType;

static inline int gpnpu_type_bytes(GpnpuType type) {
    return 1 << (type / 2); /* the types come in pairs, by size */
}

/* "i8", "u8", "i16", "u16" or "i32". */
const char *gpnpu_type_name(GpnpuType type);

/* A stored integer q, which lies in [low, high], means scale * (q - zero_point). */
typedef struct {
    GpnpuType type;
    double scale;
    int32_t zero_point;
    int32_t low, high;
} GpnpuFormat;

/* A format with no zero point that may use the whole of `type`. */
GpnpuFormat gpnpu_format_plain(GpnpuType type, double scale);
/* Rounds to nearest, ties to even, and saturates. */
int32_t gpnpu_format_encode(const GpnpuFormat *format, double value);
double gpnpu_format_decode(const GpnpuFormat *format, int32_t stored);

#endif
