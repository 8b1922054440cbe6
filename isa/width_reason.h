/* Why a tensor has its width, in one word for files. */
#ifndef ISA_WIDTH_REASON_H
#define ISA_WIDTH_REASON_H

#include <gpnpu/program.h>

extern const char *const WIDTH_REASON_WORDS[GPNPU_WIDTH_REASON_COUNT + 1]; /* ends with NULL */

#endif
