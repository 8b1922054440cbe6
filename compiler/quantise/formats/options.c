/* Designs a format for each width that a group may have, and prices it.
 *
 * Every format leaves headroom for inputs that calibration did not see: what the tails call for,
 * and more where the coarser step adds only trifling noise. Sixteen bits into a MAC share 31 bits
 * with the weights, split so that their two noises add up to the least. */
#include "compiler/quantise/formats/options.h"

#include "compiler/quantise/nodes.h"
#include "compiler/quantise/round/weights.h"

#include <math.h>

/* Wide formats cover peaks that are e to the power of these times rarer than the greatest seen. */
static const double RARITY_16 = 4, RARITY_32 = 10;
static const double MOST_HEADROOM_8 = 2, MOST_HEADROOM_16 = 8, LEAST_HEADROOM_32 = 4,
                    MOST_HEADROOM_32 = 128;
/* With invented inputs, a bound this far above what they gave is still the better guide. */
static const double UNCALIBRATED_HEADROOM = 4096;
/* What a sum of products is planned to reach. Rounding the weights may add a little. */
static const double PLANNED_SUM = 0.95 * INT32_MAX;
/* A float or lossy clip may pass full scale, and a quiet one needs every bit of its 24. */
static const double AUDIO_REACH_16 = 2, AUDIO_REACH_32 = 8;
/* Of whole numbers that MACs read, and that nothing bounds. */
static const double WHOLE_HEADROOM = 4;
/* A range below this is as good as 0, and gives no scale. */
static const double NEGLIGIBLE = 1e-30;
/* Where 16 bits into a MAC leave this share of the tolerable noise, 32 are not worth pricing. */
static const double NEGLIGIBLE_SHARE = 0.002;
enum { LARGE_CONSTANT_ELEMENTS = 4096 };

typedef struct {
    const Node *node;
    WeightProfile weights;
    double weight_sensitivity, output_sensitivity;
} Layer;

typedef struct {
    const Group *group;
    const Policy *policy;
    Layer *layers; /* those with constant weights */
    int layer_count;
} Designer;

static double step_noise(double sensitivity, double step) {
    return sensitivity * step * step / 12;
}

/* The sums of a 32-bit input lose their low 16 bits. */
static double digit_noise(const Layer *layer, double input_step, double weight_levels) {
    return step_noise(layer->output_sensitivity,
                      0x1p16 * input_step * layer->weights.typical_peak / weight_levels);
}

static double calibrated_peak(const Group *group) {
    double peak = interval_peak(group->range);
    return peak > NEGLIGIBLE ? peak : 1;
}

/* The magnitude that `levels` steps should reach. */
static double reach(const Designer *designer, double levels, double least, double most) {
    const Group *group = designer->group;
    double peak = calibrated_peak(group);
    double bound = interval_peak(group->bounds);
    double noise = step_noise(group->sensitivity, peak / levels);
    for (int i = 0; i < designer->layer_count && levels > UINT16_MAX; i++)
        noise += digit_noise(&designer->layers[i], peak / levels,
                             INT16_MAX / designer->layers[i].weights.crest);
    const Policy *policy = designer->policy;
    double trifling = levels > UINT16_MAX ? policy->trifling_noise : policy->trifling_wide_noise;
    double headroom = noise > 0 ? sqrt(trifling / noise) : most;
    headroom = CLAMP(headroom, least, most);
    if (designer->policy->prefers_bounds && levels > INT16_MAX)
        headroom = bound <= UNCALIBRATED_HEADROOM * peak ? UNCALIBRATED_HEADROOM : most;
    return bound > NEGLIGIBLE ? MIN(peak * headroom, bound) : 1;
}

static GpnpuFormat symmetric_format(GpnpuType type, double scale, double levels) {
    GpnpuFormat format = gpnpu_format_plain(type, scale);
    if (levels < format.high) {
        format.high = (int32_t)levels;
        format.low = MAX(format.low, -format.high);
    }
    return format;
}

static double type_levels(GpnpuType type) {
    return gpnpu_format_plain(type, 1).high;
}

/* A range that the user gave has no tail, and is taken as it is. */
static double spare_byte_headroom(const Designer *designer) {
    const Group *group = designer->group;
    double noise =
        step_noise(group->sensitivity, (group->narrow.high - group->narrow.low) / UINT8_MAX);
    double affordable = noise > 0 ? sqrt(designer->policy->trifling_byte_noise / noise) : INFINITY;
    return group->tail > 0 ? CLAMP(affordable, 1, MOST_HEADROOM_8) : 1;
}

static GpnpuFormat byte_format(const Designer *designer, GpnpuType type, double levels) {
    const Group *group = designer->group;
    Interval covered =
        interval_clamp(interval_scale(group->narrow, spare_byte_headroom(designer)), group->bounds);
    if (covered.high - covered.low < NEGLIGIBLE)
        covered = (Interval){-1, 1};
    if (group->demands.no_zero_point) {
        double usable = MIN(levels, type_levels(type));
        return symmetric_format(type, interval_peak(covered) / usable, usable);
    }
    GpnpuFormat format = gpnpu_format_plain(type, (covered.high - covered.low) / UINT8_MAX);
    format.zero_point = format.low + (int32_t)lrint(-covered.low / format.scale);
    return format;
}

/* Maps align powers of two with a shift, and copy between them exactly. */
static double power_of_two_above(double value) {
    return exp2(ceil(log2(value)));
}

static GpnpuFormat wide_format(const Designer *designer, GpnpuType type, double levels) {
    const Group *group = designer->group;
    bool multiplied = group->demands.multiplied;
    /* Mantissas do not grow with the input. */
    bool mantissas = ((const Node *)group->members->pdata[0])->mantissas;
    double least = mantissas ? LEAST_HEADROOM_16 : designer->policy->least_headroom;
    if (group->is_audio) {
        /* A kernel that asks for 16 bits has no wider choice, so it gets all those of PCM. */
        double reach = type == GPNPU_I32         ? AUDIO_REACH_32
                       : group->demands.has_type ? 1
                                                 : AUDIO_REACH_16;
        double top = MAX(reach, interval_peak(group->range));
        return symmetric_format(type, power_of_two_above(top / (levels + 1)), levels);
    }
    if (type == GPNPU_I32) {
        least = MAX(least, LEAST_HEADROOM_32);
        /* Squares must last as long as their roots do. */
        if (group->holds_squares && !mantissas)
            least *= least;
        if (!mantissas)
            least = MAX(least, MIN(exp(RARITY_32 * group->tail), MOST_HEADROOM_32));
        double top = reach(designer, levels, least, MAX(least, MOST_HEADROOM_32));
        return gpnpu_format_plain(type,
                                  multiplied ? top / levels : power_of_two_above(top / 0x1p30));
    }
    least = MAX(least, MIN(exp(RARITY_16 * group->tail), MOST_HEADROOM_16));
    double scale = reach(designer, levels, least, MAX(least, MOST_HEADROOM_16)) / levels;
    if (type == GPNPU_U16 && designer->group->range.low < 0 &&
        !designer->group->demands.no_zero_point)
        return (GpnpuFormat){type, 2 * scale, INT16_MAX + 1, 0, UINT16_MAX};
    return symmetric_format(type, multiplied ? scale : power_of_two_above(scale), levels);
}

/* The format that holds every value of a group on a grid, or false where `levels` are too few. */
static bool exact_format(const Group *group, GpnpuType type, double levels, GpnpuFormat *format) {
    if (group->grid == 0)
        return false;
    *format = symmetric_format(type, group->grid, levels);
    Interval needed = group->bounds;
    if (group->integral && type == GPNPU_I32)
        return true;
    if (!isfinite(interval_peak(needed)) || type == GPNPU_I32) {
        /* Whole numbers may be indices, where to saturate would be plain wrong. Others that merely
         * happened to be whole, such as pixels, lose nothing by a wider format's finer step. */
        bool bytes = gpnpu_type_bytes(type) == 1;
        if (group->integral ? !group->demands.multiplied : !bytes)
            return false;
        needed = interval_scale(group->range, bytes && !group->integral ? 1 : WHOLE_HEADROOM);
    } else if (group->demands.multiplied) { /* the weights get the bits that it does not use */
        format->low = (int32_t)MAX(format->low, floor(needed.low / group->grid));
        format->high = (int32_t)MIN(format->high, ceil(needed.high / group->grid));
    }
    return rint(needed.low / group->grid) >= format->low &&
           rint(needed.high / group->grid) <= format->high;
}

static GpnpuType type_for(const Group *group, int bits) {
    const Demands *demands = &group->demands;
    if (demands->has_type)
        return demands->type;
    if (bits > 8)
        return bits == 16 ? GPNPU_I16 : GPNPU_I32;
    bool centred =
        demands->no_zero_point || (group->grid > 0 && group->range.high <= INT8_MAX * group->grid);
    bool negative = group->narrow.low < 0 ||
                    (group->integral && isfinite(group->bounds.low) && group->bounds.low < 0);
    return demands->is_signed || (centred && negative) ? GPNPU_I8 : GPNPU_U8;
}

static double weight_noise(const Layer *layer, const GpnpuFormat *input, GpnpuType type) {
    double room = PLANNED_SUM / (weights_input_peak(input) * layer->weights.crest);
    double levels = MIN(type_levels(type), room);
    double inexactness = room >= INT8_MAX ? layer->weights.inexactness : 1;
    double noise = inexactness * step_noise(layer->weight_sensitivity, 1 / levels);
    return input->type == GPNPU_I32 ? noise + digit_noise(layer, input->scale, levels) : noise;
}

static Option design_with_levels(const Designer *designer, GpnpuType type, GpnpuType weight_type,
                                 double levels) {
    const Group *group = designer->group;
    Option option = {.weight_type = weight_type};
    if (group->is_pinned) {
        option.format = group->pinned;
    } else if (!exact_format(group, type, levels, &option.format)) {
        option.format = gpnpu_type_bytes(type) == 1 ? byte_format(designer, type, levels)
                                                    : wide_format(designer, type, levels);
        /* Never quite 0, which stands for exact. */
        option.noise = step_noise(group->sensitivity, option.format.scale) + DBL_MIN;
        if (gpnpu_type_bytes(type) == 1 && group->tail > 0)
            option.noise +=
                group->risk * pow(spare_byte_headroom(designer), 2 - 1 / MIN(group->tail, 0.5));
    }
    for (int i = 0; i < designer->layer_count; i++)
        option.noise += weight_noise(&designer->layers[i], &option.format, weight_type);
    return option;
}

static bool makes_whole_numbers(const Designer *designer) {
    for (guint i = 0; i < designer->group->layers->len; i++)
        if (((const Node *)designer->group->layers->pdata[i])->integral)
            return true;
    return false;
}

static Option design(const Designer *designer, GpnpuType type, GpnpuType weight_type) {
    double levels = MIN(type_levels(type), designer->group->demands.most_levels);
    Option best = design_with_levels(designer, type, weight_type, levels);
    if (type != GPNPU_I16 || designer->layer_count == 0 || makes_whole_numbers(designer))
        return best;
    /* Sensitivities may be 0 or far off, so neither side ever gets fewer than 8 bits' worth. */
    double crest = 1;
    for (int i = 0; i < designer->layer_count; i++)
        crest = MAX(crest, designer->layers[i].weights.crest);
    double most = PLANNED_SUM / (crest * INT8_MAX);
    if (levels > most)
        best.noise = INFINITY;
    for (int quarter_bits = 0; quarter_bits <= 20; quarter_bits++) {
        double fewer = floor(MIN(levels, MAX(most, UINT8_MAX)) * exp2(-quarter_bits / 4.0));
        Option option = design_with_levels(designer, type, weight_type, MAX(fewer, 1));
        if (option.noise < best.noise || isinf(best.noise))
            best = option;
    }
    return best;
}

static bool multiplies_squares(const Designer *designer) {
    for (int i = 0; i < designer->layer_count; i++)
        if (node_is_product(designer->layers[i].node) &&
            is_power(designer->layers[i].node->inputs[0]))
            return true;
    return false;
}

/* The least width for values that it cannot hold exactly. */
typedef struct {
    int bits;
    GpnpuWidthReason reason;
} Floor;

static Floor floor_of_policy(int bits) {
    return (Floor){bits, bits > 8 ? GPNPU_WIDTH_PRECISION : GPNPU_WIDTH_CHEAPEST};
}

static Floor inexact_floor(const Designer *designer) {
    const Group *group = designer->group;
    const Node *first = group->members->pdata[0];
    const int stored_bits = designer->policy->least_stored_bits;
    if (group->is_audio)
        return (Floor){group->demands.multiplied ? 16 : 32, GPNPU_WIDTH_AUDIO};
    if (makes_whole_numbers(designer))
        return (Floor){16, GPNPU_WIDTH_INTEGERS};
    if (group->demands.multiplied)
        return multiplies_squares(designer) ? (Floor){32, GPNPU_WIDTH_SPAN}
                                            : floor_of_policy(designer->policy->least_mac_bits);
    if (group->is_fused)
        return (Floor){32, GPNPU_WIDTH_FUSED};
    if (group->integral)
        return (Floor){32, GPNPU_WIDTH_INTEGERS};
    if (group->is_compared)
        return (Floor){32, GPNPU_WIDTH_COMPARED};
    if (group->has_logarithm || group->holds_squares)
        return (Floor){32, GPNPU_WIDTH_SPAN};
    if (first->operation == OP_CONSTANT)
        return (Floor){node_elements(first) > LARGE_CONSTANT_ELEMENTS ? MAX(16, stored_bits) : 32,
                       GPNPU_WIDTH_CONSTANT};
    /* Elsewhere the errors of 8 bits are too large for a first-order estimate, or show too much. */
    bool may_be_bytes = !group->is_output && (group->is_residual || first->operation == OP_INPUT);
    return may_be_bytes || stored_bits > 8 ? floor_of_policy(stored_bits)
                                           : (Floor){16, GPNPU_WIDTH_UNMULTIPLIED};
}

static bool allows_bits(const Designer *designer, int bits) {
    const Group *group = designer->group;
    if (group->is_pinned)
        return bits == 8 * gpnpu_type_bytes(group->pinned.type);
    const Demands *demands = &group->demands;
    int most = demands->most_bits;
    if (makes_whole_numbers(designer)) /* a 32-bit input loses the low bits of its sums */
        most = CLAMP(16, demands->least_bits, most);
    else if (demands->multiplied && !multiplies_squares(designer))
        most = CLAMP(designer->policy->most_mac_bits, demands->least_bits, most);
    if (bits < demands->least_bits || bits > most)
        return false;
    GpnpuType type = type_for(group, bits);
    GpnpuFormat exact;
    return bits >= MIN(inexact_floor(designer).bits, most) ||
           (!group->is_fused && exact_format(group, type, type_levels(type), &exact));
}

static bool allows_weights(const Designer *designer, GpnpuType type) {
    bool exact = true;
    for (int i = 0; i < designer->layer_count; i++)
        exact &= designer->layers[i].weights.inexactness == 0;
    if (makes_whole_numbers(designer))
        return exact == (type == GPNPU_I8);
    if (type == GPNPU_I8)
        return exact || designer->policy->least_mac_bits == 8;
    return designer->policy->most_mac_bits > 8 && (!exact || multiplies_squares(designer));
}

/* Why no option is narrower than `type`. */
static GpnpuWidthReason narrowest_reason(const Designer *designer, GpnpuType type) {
    const Group *group = designer->group;
    if (group->is_pinned || (group->fixed_member && group->fixed_member->pinned))
        return GPNPU_WIDTH_PINNED;
    const Floor floor = inexact_floor(designer);
    if (8 * gpnpu_type_bytes(type) == floor.bits)
        return floor.reason;
    GpnpuFormat exact;
    return exact_format(group, type, type_levels(type), &exact) ? GPNPU_WIDTH_EXACT
                                                                : GPNPU_WIDTH_KERNEL;
}

int options_list(const Group *group, const Policy *policy, Calibration *calibration,
                 Option *options) {
    g_autofree Layer *layers = g_new(Layer, group->layers->len + 1);
    Designer designer = {group, policy, layers, 0};
    for (guint i = 0; i < group->layers->len; i++) {
        const Node *node = group->layers->pdata[i];
        const Statistics *statistics = calibration_of(calibration, node);
        if (has_constant_weights(node))
            layers[designer.layer_count++] =
                (Layer){node, weights_profile(node), statistics->weight_sensitivity,
                        statistics->sensitivity};
    }
    int count = 0;
    for (int bits = 8; bits <= 32; bits *= 2) {
        if (bits == 32 && group->demands.multiplied && count > 0 &&
            options[count - 1].noise < NEGLIGIBLE_SHARE * policy->tolerable_noise)
            break;
        for (int wide = 0; wide < 2 && allows_bits(&designer, bits); wide++) {
            GpnpuType weight_type = wide ? GPNPU_I16 : GPNPU_I8;
            if (!allows_weights(&designer, weight_type))
                continue;
            Option *option = &options[count++];
            *option = design(&designer, type_for(group, bits), weight_type);
            /* Past 1, a first-order figure means nothing. */
            option->noise = MIN(option->noise, 1);
        }
    }
    g_assert(count > 0);
    options[0].reason = narrowest_reason(&designer, options[0].format.type);
    return count;
}
