/* Factors the matrix of a power spectrum into two or three whose rows are each one short run of
 * weights among exact zeros, which the kernel skips.
 *
 * A frame is dealt into R *phases*, each of every R-th sample. The first stage takes the DFT of
 * each phase, which repeats every N / R bins, and the second turns and adds those to make the N
 * bins of the *grid*. That is Cooley and Tukey's first step.
 *
 * Where frames are padded with many zeros, the model's bins lie closer than they need to. The grid
 * is then coarser, and a third stage interpolates, as in a non-uniform FFT. Its kernel droops
 * towards a frame's ends, which the first stage makes up for beforehand. */
#include "compiler/passes/passes.h"

#include "compiler/passes/spectrum.h"
#include "isa/integer.h"

#include <complex.h>
#include <math.h>

enum {
    LEAST_FRAMES = 32, /* with fewer, PEs take bins and not frames, and can skip no zeros */
    MOST_GRID_SIZE = 2048,
    MOST_TAPS = 2048,
    KERNEL_BINS = 8,
    PRODUCTS_A_CYCLE = 4, /* of 16 x 16 bits, on the nominal machine */
};

/* The share of a folded 16 x 8-bit matrix's cycles that the stages may take. */
static const double MOST_COST = 0.9;
/* How far the droop may lift the window's ends above its peak, and so their rounding errors. */
static const double MOST_LIFT = 2;

typedef struct {
    const Spectrum *spectrum;
    int64_t size, phases; /* N and R */
    bool interpolates;
} Factoring;

/* The grid's bins that the third stage reads. */
typedef struct {
    int64_t first, count;
} Reach;

/* From the middle of the frame, about which the kernel is real. */
static double time_of(const Factoring *factoring, int64_t tap) {
    return (double)tap - (double)(factoring->spectrum->taps - 1) / 2;
}

/* The exponential of a semicircle, at a distance in bins of the grid. */
static double kernel(const Factoring *factoring, double distance) {
    double filled = (double)factoring->spectrum->taps / (double)factoring->size;
    double sharpness = 0.97 * G_PI * KERNEL_BINS * (1 - filled / 2);
    return exp(sharpness * (sqrt(fmax(1 - pow(2 * distance / KERNEL_BINS, 2), 0)) - 1));
}

static int64_t first_bin_near(double position) {
    return (int64_t)floor(position) - (KERNEL_BINS / 2 - 1);
}

/* What interpolating at `position` multiplies a tap by. */
static double complex response(const Factoring *factoring, double position, int64_t tap) {
    double angle = 2 * G_PI * time_of(factoring, tap) / (double)factoring->size;
    double complex sum = 0;
    for (int index = 0; index < KERNEL_BINS; index++) {
        double distance = (double)(first_bin_near(position) + index) - position;
        sum += kernel(factoring, distance) * cexp(I * angle * distance);
    }
    return sum;
}

static double droop(const Factoring *factoring, int64_t tap) {
    return factoring->interpolates ? creal(response(factoring, 0.25, tap)) : 1;
}

static bool interpolates_well(const Factoring *factoring) {
    const Spectrum *spectrum = factoring->spectrum;
    const int positions = 8;
    double least_droop = droop(factoring, spectrum->taps / 2) / MOST_LIFT;
    for (int64_t tap = 0; tap < spectrum->taps; tap++) {
        double own = droop(factoring, tap);
        if (!(own >= spectrum->window[tap] * least_droop))
            return false;
        for (int index = 0; index < positions; index++)
            if (cabs(response(factoring, (double)index / positions, tap) / own - 1) *
                    spectrum->window[tap] >
                SPECTRUM_TOLERANCE)
                return false;
    }
    return true;
}

static double position_of(const Factoring *factoring, int64_t bin) {
    return factoring->spectrum->turns[bin] * (double)factoring->size;
}

static bool holds_every_bin(const Factoring *factoring) {
    double most_miss =
        SPECTRUM_TOLERANCE * (double)factoring->size / (G_PI * (double)factoring->spectrum->taps);
    for (int64_t bin = 0; bin < factoring->spectrum->bins; bin++)
        if (fabs(remainder(position_of(factoring, bin), 1)) > most_miss)
            return false;
    return true;
}

/* A bin below 0 is the conjugate of one above. */
static Reach reach_of(const Factoring *factoring) {
    int64_t first = INT64_MAX, end = 0;
    for (int64_t bin = 0; bin < factoring->spectrum->bins; bin++) {
        int64_t own = first_bin_near(position_of(factoring, bin));
        first = MIN(first, MAX(own, 0));
        end = MAX(end, own + KERNEL_BINS);
    }
    return (Reach){first, end - first};
}

/* Of one frame. All but the last stage requantise each sum. */
static int64_t cycles_of(const Factoring *factoring) {
    const Spectrum *spectrum = factoring->spectrum;
    int64_t first = divide_up(spectrum->taps / factoring->phases, PRODUCTS_A_CYCLE) + 1;
    int64_t second = divide_up(2 * factoring->phases, PRODUCTS_A_CYCLE);
    if (!factoring->interpolates)
        return factoring->size * first + 2 * spectrum->bins * second;
    return factoring->size * first + 2 * reach_of(factoring).count * (second + 1) +
           2 * spectrum->bins * KERNEL_BINS / PRODUCTS_A_CYCLE;
}

/* Returns false where none is cheap enough. */
static bool choose_factoring(const Spectrum *spectrum, Factoring *best) {
    double least = MOST_COST * (double)(spectrum->bins * spectrum->taps) / (2 * PRODUCTS_A_CYCLE);
    bool found = false;
    for (int64_t phases = 2; phases < spectrum->taps; phases++)
        for (int64_t size = 2 * phases; size <= MOST_GRID_SIZE && spectrum->taps % phases == 0;
             size += phases) {
            Factoring factoring = {spectrum, size, phases, false};
            factoring.interpolates = !holds_every_bin(&factoring);
            if ((factoring.interpolates && size <= spectrum->taps) ||
                (double)cycles_of(&factoring) >= least ||
                (factoring.interpolates && !interpolates_well(&factoring)))
                continue;
            *best = factoring;
            least = (double)cycles_of(best);
            found = true;
        }
    return found;
}

/* The first stage's results lie by their bin, and then real parts before imaginary, and then by
 * phase. Bin 0 and the middle one of the period are real, and bins beyond that are conjugates. */
static int64_t start_of_bin(const Factoring *factoring, int64_t bin) {
    return MAX(2 * bin - 1, 0) * factoring->phases;
}

static bool is_real_bin(const Factoring *factoring, int64_t bin) {
    return 2 * bin % (factoring->size / factoring->phases) == 0;
}

static Layer empty_stage(Node *input, int64_t rows) {
    return (Layer){.operation = OP_MATMUL,
                   .image = input,
                   .rows = rows,
                   .columns = last_extent(input),
                   .weights = g_new0(float, (size_t)(rows * last_extent(input))),
                   .product = product_plain()};
}

static Node *deal_into_phases(Graph *graph, Node *frames, int64_t phases) {
    const int64_t *extents = frames->shape.extents;
    Node *split = graph_reshape(graph, frames, SHAPE(1, extents[1], extents[2] / phases, phases));
    return graph_reshape(graph, graph_transpose(graph, split, (int[]){0, 1, 3, 2}), &frames->shape);
}

static Node *first_stage(Graph *graph, const Factoring *factoring, Node *frames) {
    int64_t phases = factoring->phases, period = factoring->size / phases;
    int64_t length = factoring->spectrum->taps / phases;
    g_auto(Layer) stage = empty_stage(deal_into_phases(graph, frames, phases), factoring->size);
    for (int64_t tap = 0; tap < stage.columns; tap++) {
        int64_t phase = tap % phases, place = tap / phases;
        double window = factoring->spectrum->window[tap] / droop(factoring, tap);
        for (int64_t bin = 0; 2 * bin <= period; bin++) {
            double angle = 2 * G_PI * (double)(bin * place) / (double)period;
            float *real = stage.weights + (start_of_bin(factoring, bin) + phase) * stage.columns +
                          phase * length + place;
            real[0] = (float)(window * cos(angle));
            if (!is_real_bin(factoring, bin))
                real[phases * stage.columns] = (float)(window * sin(angle));
        }
    }
    return layer_build(graph, &stage);
}

/* Fills in a row of the real parts, and the same row of the imaginary ones below them. */
static void add_up_phases(const Factoring *factoring, int64_t bin, double gain, Layer *stage,
                          int64_t row) {
    int64_t phases = factoring->phases, period = factoring->size / phases;
    int64_t folded = MIN(bin % period, period - bin % period);
    double complex unit = folded == bin % period ? I : -I;
    float *real = stage->weights + row * stage->columns + start_of_bin(factoring, folded);
    float *imaginary = real + stage->rows / 2 * stage->columns;
    for (int64_t index = 0; index < (is_real_bin(factoring, folded) ? 1 : 2) * phases; index++) {
        double turns = (double)bin * time_of(factoring, index % phases) / (double)factoring->size;
        double complex weight = gain * cexp(2 * G_PI * I * turns) * (index < phases ? 1 : unit);
        real[index] = (float)creal(weight);
        imaginary[index] = (float)cimag(weight);
    }
}

static Layer bins_from_phases(const Factoring *factoring, Node *phases) {
    const Spectrum *spectrum = factoring->spectrum;
    Layer stage = empty_stage(phases, 2 * spectrum->bins);
    for (int64_t bin = 0; bin < spectrum->bins; bin++)
        add_up_phases(factoring, lround(position_of(factoring, bin)), spectrum->gains[bin], &stage,
                      bin);
    return stage;
}

static Layer bins_from_grid(Graph *graph, const Factoring *factoring, Node *phases) {
    const Spectrum *spectrum = factoring->spectrum;
    Reach reach = reach_of(factoring);
    g_auto(Layer) grid = empty_stage(phases, 2 * reach.count);
    for (int64_t row = 0; row < reach.count; row++)
        add_up_phases(factoring, reach.first + row, 1, &grid, row);
    Layer stage = empty_stage(layer_build(graph, &grid), 2 * spectrum->bins);
    for (int64_t bin = 0; bin < spectrum->bins; bin++) {
        double position = position_of(factoring, bin);
        for (int index = 0; index < KERNEL_BINS; index++) {
            int64_t near = first_bin_near(position) + index;
            double weight = spectrum->gains[bin] * kernel(factoring, (double)near - position);
            float *real = stage.weights + bin * stage.columns + ABS(near) - reach.first;
            real[0] += (float)weight;
            real[spectrum->bins * stage.columns + reach.count] +=
                (float)(near < 0 ? -weight : weight);
        }
    }
    return stage;
}

static Node *factor(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    if (node->operation != OP_MATMUL || !is_layer(node) || node->product.members != 2 ||
        node->shape.extents[1] < LEAST_FRAMES || node_weight_columns(node) > MOST_TAPS)
        return NULL;
    g_auto(Layer) whole = layer_of(node);
    g_auto(Spectrum) spectrum;
    Factoring factoring;
    if (!spectrum_find(&spectrum, &whole) || !choose_factoring(&spectrum, &factoring))
        return NULL;
    Node *phases = first_stage(graph, &factoring, whole.image);
    g_auto(Layer) last = factoring.interpolates ? bins_from_grid(graph, &factoring, phases)
                                                : bins_from_phases(&factoring, phases);
    last.product = whole.product;
    whole.product = product_plain();
    g_clear_pointer(&last.product.bias, g_free);
    return layer_build(graph, &last);
}

bool pass_two_stage(Graph *graph) {
    return rewrite_once(graph, factor, NULL);
}
