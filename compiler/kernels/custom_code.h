/* What stands behind the handles of <gpnpu/kernel.h>. */
#ifndef COMPILER_KERNELS_CUSTOM_CODE_H
#define COMPILER_KERNELS_CUSTOM_CODE_H

#include "compiler/arithmetic/fixed.h"
#include "compiler/kernels/custom.h"
#include "compiler/kernels/items.h"

#include <gpnpu/kernel.h>

/* The CustomCall of an OP_CUSTOM node. */
typedef struct {
    CustomCall call;
    const GpnpuKernel *kernel;
    GArray *attributes; /* CustomAttribute, owned */
} CustomBinding;

struct GpnpuCall {
    const CustomBinding *binding;
    Node *const *inputs;
    GpnpuShape output;
};

GpnpuCall custom_call_of(const Node *node);

typedef struct {
    const char *name;
    GpnpuFormat format;
    Reference start;
    int64_t count;
    bool writable;
    int32_t *words; /* of a constant, or else NULL */
} CodeArray;

enum { CODE_MAX_LOOPS = 4 };

typedef struct {
    CodeArray array; /* whose `words` are borrowed */
    bool broadcast;
    bool stored; /* whether the body has stored to it yet */
    Cursor cursor;
    /* For each open loop and for the body itself, in elements: how far it has slid since the start,
     * and the least and greatest index that was touched. */
    int64_t slid[CODE_MAX_LOOPS + 1], least[CODE_MAX_LOOPS + 1], greatest[CODE_MAX_LOOPS + 1];
} CodeBuffer;

struct GpnpuCode {
    Tiler *tiler;
    const KernelCall *kernel_call;
    const GpnpuCall *call;
    GError *error;
    GArray *arrays; /* CodeArray */
    int loop_count; /* of gpnpu_for_each, so far */

    /* Of the body that is being written. Ids go on rising from body to body, so that one which has
     * outlived its own is noticed. */
    Walk *walk;
    Builder *builder; /* of that, and NULL outside a body */
    Alu *alu;         /* of that */
    bool on_grid;
    GArray *buffers, *values; /* CodeBuffer; Fixed, for variables too */
    int ids_before;
    int depth;
    int64_t turns[CODE_MAX_LOOPS + 1];
    int bus_buffer; /* the id of the broadcast that the bus is in, or 0... */
    int64_t bus_index;
};

/* Keeps the first mistake. */
void code_fail(GpnpuCode *code, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* These return NULL, or a constant, after a mistake. */
const CodeArray *code_array(GpnpuCode *code, GpnpuArray array);
Fixed code_fixed(GpnpuCode *code, GpnpuValue value);
GpnpuValue code_value(GpnpuCode *code, Fixed fixed);
bool code_check_format(GpnpuCode *code, const char *name, const GpnpuFormat *format, int64_t count);

/* Writes a body, whose windows are the streams of `walk`. */
void code_write_body(GpnpuCode *code, Walk *walk, const GpnpuItems *given);

#endif
