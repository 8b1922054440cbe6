/* The taps are rounded in turn, and within a tap the channels. A weight's target first takes on the
 * errors of the same channel's earlier taps, and then those of the earlier channels of its block.
 */
#include "compiler/quantise/round/feedback.h"

#include "compiler/quantise/calibrate/moments.h"

#include <math.h>

/* So that on inputs with other correlations, the error is still like that of plain rounding. */
static const float MOST_STEPS_MOVED = 1.5F;
/* A channel with less than this share of the mean variance is too quiet to make up for others. */
static const double QUIET_SHARE = 0.01;

struct Feedback {
    const Node *layer;
    int64_t taps, depth, groups, block;
    const float *by_tap, *by_channel; /* either may be NULL */
    int64_t group_feedback;           /* how much of `by_channel` each group has */
    float *deviations, *inverses;     /* by channel */
    float *errors, *weighted;         /* by column, and by channel of the tap in hand */
};

static int64_t triangle(int64_t size) {
    return size * (size - 1) / 2;
}

static void take_channel_feedback(Feedback *feedback, const Statistics *statistics) {
    int64_t channels = feedback->groups * feedback->depth;
    const GArray *list = statistics->lists[LIST_CHANNEL_FEEDBACK];
    const float *variances = statistics_list(statistics, LIST_VARIANCES, channels);
    if (!list || !variances)
        return;
    int64_t block = (int64_t)CLAMP(g_array_index(list, float, 0), 1, (float)feedback->depth);
    int64_t each = feedback->depth / block * triangle(block) + triangle(feedback->depth % block);
    if (list->len != 1 + feedback->groups * each)
        return;
    feedback->block = block;
    feedback->group_feedback = each;
    feedback->by_channel = &g_array_index(list, float, 1);
    double quiet = DBL_MIN;
    for (int64_t c = 0; c < channels; c++)
        quiet += QUIET_SHARE * fmaxf(variances[c], 0) / (double)channels;
    for (int64_t c = 0; c < channels; c++) {
        double variance = fmaxf(variances[c], 0);
        feedback->deviations[c] = (float)sqrt(variance / quiet);
        feedback->inverses[c] =
            feedback->deviations[c] / (float)(variance / quiet + 1) / FEEDBACK_UNIT;
    }
}

Feedback *feedback_new(const Node *layer, const Statistics *statistics) {
    const GpnpuShape *weights = &layer->inputs[1]->shape;
    int64_t depth = weights->extents[weights->rank - 1], taps = node_weight_columns(layer) / depth;
    int64_t groups = node_is_product(layer) ? layer->product.groups : 1;
    Feedback *feedback = g_new(Feedback, 1);
    *feedback = (Feedback){layer,
                           taps,
                           depth,
                           groups,
                           .block = 1,
                           .by_tap = statistics_list(statistics, LIST_TAP_FEEDBACK, triangle(taps)),
                           .deviations = g_new0(float, (groups * depth)),
                           .inverses = g_new0(float, (groups * depth)),
                           .errors = g_new0(float, (taps * depth)),
                           .weighted = g_new0(float, depth)};
    take_channel_feedback(feedback, statistics);
    return feedback;
}

void feedback_free(Feedback *feedback) {
    g_free(feedback->deviations);
    g_free(feedback->inverses);
    g_free(feedback->errors);
    g_free(feedback->weighted);
    g_free(feedback);
}

static float from_earlier_taps(const Feedback *feedback, int64_t tap, int64_t channel) {
    float sum = 0;
    for (int64_t earlier = 0; feedback->by_tap && earlier < tap; earlier++)
        sum += feedback->by_tap[triangle(tap) + earlier] *
               feedback->errors[earlier * feedback->depth + channel];
    return sum / FEEDBACK_UNIT;
}

static float from_earlier_channels(const Feedback *feedback, int64_t group, int64_t channel) {
    if (!feedback->by_channel)
        return 0;
    int64_t place = channel % feedback->block;
    const float *shares = feedback->by_channel + group * feedback->group_feedback +
                          channel / feedback->block * triangle(feedback->block) + triangle(place);
    float sum = 0;
    for (int64_t earlier = 0; earlier < place; earlier++)
        sum += shares[earlier] * feedback->weighted[channel - place + earlier];
    return sum * feedback->inverses[group * feedback->depth + channel];
}

void feedback_round(Feedback *feedback, int64_t row, double scale, int levels, int16_t *rounded) {
    int64_t depth = feedback->depth;
    int64_t group = row / (node_weight_rows(feedback->layer) / feedback->groups);
    const float *weights = feedback->layer->inputs[1]->data + row * feedback->taps * depth;
    for (int64_t tap = 0, column = 0; tap < feedback->taps; tap++) {
        for (int64_t c = 0; c < depth; c++, column++) {
            double exact = weights[column] / scale;
            float carried = from_earlier_taps(feedback, tap, c);
            float move = carried + from_earlier_channels(feedback, group, c);
            double target = exact + fminf(fmaxf(move, -MOST_STEPS_MOVED), MOST_STEPS_MOVED);
            rounded[column] = (int16_t)(exact == 0 ? 0 : lrint(CLAMP(target, -levels, levels)));
            feedback->errors[column] = (float)(exact - rounded[column]);
            feedback->weighted[c] =
                (feedback->errors[column] + carried) * feedback->deviations[group * depth + c];
        }
    }
}
