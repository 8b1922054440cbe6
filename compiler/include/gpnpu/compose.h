/* Joins ONNX models, or slices of them, into one model, which then compiles like any other.
 *
 * A composer holds values, numbered from 0 in the order that they were made: inputs, constants and
 * the results of stages. */
#ifndef GPNPU_COMPOSE_H
#define GPNPU_COMPOSE_H

#include <gpnpu/compile.h>

typedef struct GpnpuComposer GpnpuComposer;

GpnpuComposer *gpnpu_composer_new(void);
void gpnpu_composer_free(GpnpuComposer *composer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuComposer, gpnpu_composer_free)

/* Each returns the new value's number, or -1. */
int gpnpu_composer_input(GpnpuComposer *composer, const char *name, const GpnpuShape *shape,
                         GError **error);
int gpnpu_composer_constant(GpnpuComposer *composer, const GpnpuTensor *tensor, GError **error);

/* The lists end with NULL, or are NULL. */
typedef struct {
    const char *path;  /* of an ONNX file, or just a name for `bytes` */
    const void *bytes; /* the model itself, or NULL to read `path` */
    size_t length;
    /* The tensors at which the slice starts and ends; NULL for the model's inputs or outputs. */
    const char *const *from, *const *to;
    const char *const *kernel_files;
} GpnpuStage;

/* Applies the stage to one value for each of its inputs. Its outputs become the next values, and
 * the number of the first is returned, or -1. */
int gpnpu_composer_apply(GpnpuComposer *composer, const GpnpuStage *stage, const int *operands,
                         int operand_count, const GpnpuObserver *observer, GError **error);

/* NULL past the last value. It belongs to the composer, and lasts until the next one is made. */
const GpnpuNamedShape *gpnpu_composer_value(const GpnpuComposer *composer, int value);

/* A model of all the inputs, whose outputs are `values` under `names`, which ends with NULL. */
GpnpuModel *gpnpu_composer_model(const GpnpuComposer *composer, const char *name,
                                 const char *const *names, const int *values, GError **error);

#endif
