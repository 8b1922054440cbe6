/* The channels are first cut into segments: the operands of the concats that made them, and single
 * channels where the data shows their size to be steady. Neighbours of like size are then joined.
 */
#include "compiler/quantise/calibrate/parts.h"

#include "compiler/quantise/nodes.h"

#include <math.h>

/* Within a part, the powers of operands, and of single channels, are at most this far apart. */
static const double OPERAND_SPREAD = 16, CHANNEL_SPREAD = 100;
/* A channel is steady where its mean magnitude is at least this share of its root mean square. */
static const double LEAST_STEADINESS = 0.5;
/* A run is judged by its own power, down to this share of the mean. */
static const double QUIETEST_RUN = 1.0 / 16;
/* Few values may all happen to be small, unless they are scores. So n of them weigh 1 + FEW_VALUES
 * / n times as much, or are judged by the quietest run, down to this share of the mean. */
static const double FEW_VALUES = 10, QUIETEST_FEW = 1.0 / 32;
enum { LEAST_SAMPLES = 8, DEEPEST_SEARCH = 16 };

typedef struct {
    const Node *origin; /* the concat's operand that it came from, or the output */
    bool is_score;      /* it lies within [-1, 1], so that being small is part of its meaning */
    double magnitudes, squares, samples;
    int part;
} Channel;

typedef struct {
    int64_t channels;
    double squares, samples;
    Interval powers; /* of its segments */
    bool is_score;
} Part;

struct Parts {
    Channels layout;
    int64_t elements;
    Channel *channels;
    GArray *parts; /* Part */
    double least_power;
    double runs, energy, least_energy; /* of the whole output: over all runs, and in any one */
};

static const Node *origin_of(const Node *node, int axis, int64_t channel, const Channels *layouts) {
    const Node *origin = node;
    for (int depth = 0; depth < DEEPEST_SEARCH && node->input_count > 0; depth++) {
        const Node *input = node->inputs[0];
        int input_axis = layouts[input->index].axis;
        if (node->operation == OP_CONCAT && node->axis == axis) {
            for (int i = 1; channel >= input->shape.extents[axis]; input = node->inputs[i++])
                channel -= input->shape.extents[axis];
            origin = node_base(input);
        } else if (node->operation == OP_VIEW && input_axis != NO_AXIS &&
                   channels_axis_in_view(node, input_axis) == axis) {
            channel = channels_source_in_view(node, input_axis, axis, channel);
            axis = input_axis;
        } else if (node->operation != OP_MAP && node->operation != OP_CONCAT &&
                   node->operation != OP_QUANTISE) {
            break;
        }
        node = input;
    }
    return origin;
}

Parts *parts_new(const Node *output, const Channels *channels, const Bounds *bounds) {
    Channels layout = channels[output->index];
    Parts *parts = g_new(Parts, 1);
    *parts = (Parts){layout, node_elements(output), g_new0(Channel, layout.count),
                     g_array_new(false, true, sizeof(Part)), .least_energy = INFINITY};
    for (int64_t c = 0; c < layout.count; c++) {
        const Node *origin =
            layout.axis == NO_AXIS ? output : origin_of(output, layout.axis, c, channels);
        parts->channels[c].origin = origin;
        parts->channels[c].is_score = MIN(interval_peak(bounds[origin->index].interval),
                                          interval_peak(bounds[output->index].interval)) <= 1;
    }
    return parts;
}

void parts_free(Parts *parts) {
    g_free(parts->channels);
    g_array_unref(parts->parts);
    g_free(parts);
}

static Channel *channel_of(const Parts *parts, int64_t element) {
    return &parts->channels[element / parts->layout.inner % parts->layout.count];
}

void parts_add_run(Parts *parts, const float *values) {
    double energy = 0;
    for (int64_t i = 0; i < parts->elements; i++) {
        if (!counts_as_finite(values[i]))
            continue;
        Channel *channel = channel_of(parts, i);
        channel->magnitudes += fabsf(values[i]);
        channel->squares += (double)values[i] * values[i];
        channel->samples++;
        energy += (double)values[i] * values[i];
    }
    parts->runs++;
    parts->energy += energy;
    parts->least_energy = MIN(parts->least_energy, energy);
}

static bool is_steady(const Channel *channel) {
    return !channel->is_score && channel->samples >= LEAST_SAMPLES && channel->squares > 0 &&
           channel->magnitudes >= LEAST_STEADINESS * sqrt(channel->squares * channel->samples);
}

/* A steady channel, or a run of others that have one origin. */
static Part segment_from(const Parts *parts, int64_t first) {
    const Channel *start = &parts->channels[first], *end = parts->channels + parts->layout.count;
    Part segment = {.is_score = start->is_score};
    for (const Channel *channel = start; channel < end; channel++) {
        if (channel > start &&
            (channel->origin != start->origin || is_steady(start) || is_steady(channel)))
            break;
        segment.channels++;
        segment.squares += channel->squares;
        segment.samples += channel->samples;
    }
    /* A few scores near 0 do not set their scale. */
    if (node_is_map(node_base(start->origin), MAP_SIGMOID))
        segment.squares += 0.25;
    double power = segment.squares / MAX(segment.samples, 1);
    segment.powers = (Interval){power, power};
    return segment;
}

void parts_settle(Parts *parts, double least_power) {
    parts->least_power = least_power;
    for (int64_t first = 0; first < parts->layout.count;) {
        Part segment = segment_from(parts, first);
        Part *last = first ? &g_array_index(parts->parts, Part, parts->parts->len - 1) : NULL;
        const Channel *start = &parts->channels[first];
        bool new_operand = !last || start->origin != start[-1].origin;
        bool speaks = segment.squares > 0 && (new_operand || is_steady(start));
        Interval powers = !last || last->squares == 0 ? segment.powers
                          : speaks                    ? interval_union(last->powers, segment.powers)
                                                      : last->powers;
        if (last && (!speaks ||
                     powers.high <= powers.low * (new_operand ? OPERAND_SPREAD : CHANNEL_SPREAD)))
            *last =
                (Part){last->channels + segment.channels, last->squares + segment.squares,
                       last->samples + segment.samples, powers, last->is_score && segment.is_score};
        else
            g_array_append_val(parts->parts, segment);
        for (int64_t end = first + segment.channels; first < end; first++)
            parts->channels[first].part = (int)parts->parts->len - 1;
    }
}

void parts_record(const Parts *parts, Statistics *statistics) {
    guint count = parts->parts->len;
    g_autofree float *lengths = g_new(float, count + 1);
    for (guint i = 0; i < count; i++)
        lengths[i] = (float)g_array_index(parts->parts, Part, i).channels;
    statistics_set_list(statistics, LIST_PARTS, lengths, count > 1 ? count : 0);
}

int parts_locate(const Parts *parts, int64_t element) {
    return channel_of(parts, element)->part;
}

static double weight_for_fewness(const Parts *parts, const Part *part, double elements) {
    if (part->is_score)
        return 1;
    double quietest = parts->elements < LEAST_SAMPLES && parts->energy > 0
                          ? parts->least_energy * parts->runs / parts->energy
                          : 1;
    return MAX(1 + FEW_VALUES / elements, 1 / MAX(quietest, QUIETEST_FEW));
}

/* The noises of the parts add up, though each has a target of its own. Their weight meets that half
 * way. */
double *parts_weights(const Parts *parts, const float *values) {
    guint count = parts->parts->len;
    double *weights = g_new0(double, count + 1);
    for (int64_t i = 0; i < parts->elements; i++)
        if (counts_as_finite(values[i]))
            weights[parts_locate(parts, i)] += (double)values[i] * values[i];
    for (guint i = 0; i < count; i++) {
        const Part *part = &g_array_index(parts->parts, Part, i);
        double elements =
            (double)parts->elements / (double)parts->layout.count * (double)part->channels;
        double usual = MAX(part->squares / MAX(part->samples, 1), parts->least_power) * elements;
        double energy =
            elements < LEAST_SAMPLES ? usual : CLAMP(weights[i], QUIETEST_RUN * usual, usual);
        weights[i] = energy > DEAD_ENERGY
                         ? weight_for_fewness(parts, part, elements) / energy / sqrt(count)
                         : 0;
    }
    return weights;
}
