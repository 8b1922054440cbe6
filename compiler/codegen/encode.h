/* From items to machine code. */
#ifndef COMPILER_CODEGEN_ENCODE_H
#define COMPILER_CODEGEN_ENCODE_H

#include "compiler/tile/body.h"

/* Hoists out of loops the settings of DMA fields that never change there, and drops those that
 * change nothing. The items start from reset, and nothing is known of the fields at a label. */
void dma_fields_prune(GArray *items);

/* Appends the code, which may lie at any address. Returns the offset in `code` of each mark, and
 * the caller frees those. Loops may nest BODY_MAX_HEIGHT deep. */
uint32_t *code_encode(const Body *body, GByteArray *code, GError **error);

#endif
