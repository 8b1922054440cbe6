/* The kinds of file that report writes, and that eval and score write too. */
#ifndef GPNPU_REPORT_H
#define GPNPU_REPORT_H

#include "outputs.h"

extern const OutputKind output_scores, output_page;

#endif
