#include "rating.h"

static struct { char *subset, *asv_protocol, *asv_scores; } given;

const GOptionEntry rating_options[] = {
    OPTION_TEXT("subset", 0, given.subset, "NAME", "Of 2021's keys, or all (default eval)"),
    OPTION_TEXT("asv-protocol", 0, given.asv_protocol, "FILE", "The speaker verifier's keys"),
    OPTION_TEXT("asv-scores", 0, given.asv_scores, "FILE", "Its scores, for the min t-DCF"),
    {0},
};

GpnpuRatingOptions options_rating(void) {
    return (GpnpuRatingOptions){given.subset, given.asv_protocol, given.asv_scores};
}

bool options_check_rating(GError **error) {
    if (given.asv_protocol && !given.asv_scores)
        return command_misuse(error, "--asv-protocol needs --asv-scores FILE");
    return outputs_spare(given.asv_protocol, error) && outputs_spare(given.asv_scores, error);
}
