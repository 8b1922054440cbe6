/* From a builder's items to machine code. */
#ifndef COMPILER_CODE_FINISH_H
#define COMPILER_CODE_FINISH_H

#include "compiler/code/builder.h"

/* What is known of the DMA engines' fields at some point of the code. */
typedef struct {
    bool known[ISA_ENGINE_COUNT][ISA_DMA_FIELD_COUNT];
    int32_t values[ISA_ENGINE_COUNT][ISA_DMA_FIELD_COUNT];
} DmaFields;

DmaFields dma_fields_at_reset(void);
/* Hoists out of loops the settings that never change there, and drops those that change nothing.
 * `fields` says what is known before the items, and then what is known after them. */
void dma_fields_prune(GArray *items, DmaFields *fields);

/* Optimises the builder's items and appends their code, which may lie at any address. Fails with
 * the builder's error, where it has one. */
bool builder_finish(Builder *builder, DmaFields *fields, GByteArray *code, GError **error);

#endif
