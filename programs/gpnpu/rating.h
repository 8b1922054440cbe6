/* The options that say how a detector's scores are rated, which eval and score share. */
#ifndef GPNPU_RATING_H
#define GPNPU_RATING_H

#include "options.h"

#include <gpnpu/jobs.h>

extern const GOptionEntry rating_options[];

GpnpuRatingOptions options_rating(void);
/* Checks them against each other, and calls outputs_spare for their files. */
bool options_check_rating(GError **error);

#endif
