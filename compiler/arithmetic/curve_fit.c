/* Fits a curve. The function is sampled once, and each design in turn covers its cells with the
 * longest pieces that stay within the tolerance. A piece interpolates at Gauss's points, so its
 * error has a mean of 0. The last word is the device's own arithmetic, run on the samples. */
#include "compiler/arithmetic/curve.h"

#include "compiler/arithmetic/evaluator.h"

enum {
    WORD_BITS = 32,
    PIECE_BYTES_BITS = 4,
    BYTE_PIECES = 16, /* whose offsets fit a cell's byte */
    MOST_PIECES = 48,
    WIDE_SAMPLES = 1024,
    WINDOW_SAMPLES = 1024,
    RESULT_BITS = 29, /* of a result that is not stored */
    MOST_TIGHTENINGS = 6,
};

typedef struct {
    int degree, cell_bits, pieces;
    bool zooms;
} Design;

/* By operations, and then by bytes. */
static const Design DESIGNS[] = {
    {1, 8, 16, false}, {1, 8, 16, true},  {1, 7, 32, false}, {1, 8, 48, false}, {1, 7, 32, true},
    {1, 8, 48, true},  {2, 8, 16, false}, {2, 8, 16, true},  {2, 7, 32, false}, {3, 8, 16, false},
    {2, 8, 48, true},  {3, 8, 16, true},  {3, 7, 32, false}, {3, 7, 32, true},  {3, 8, 48, true},
};

typedef struct {
    double x, y;
} Sample;

/* A polynomial in the distance from the middle of its span. */
typedef struct {
    Interval span;
    double terms[CURVE_TERMS];
    int end_cell;
} Piece;

typedef struct {
    const CurveGoal *goal;
    GArray *samples; /* Sample, in order */
    Interval window; /* beyond which the function is a line on either side */
    Interval results;
} Fitter;

/* A design on the argument's words. */
typedef struct {
    Design design;
    Fixed argument;
    double cell_words;
    Piece pieces[MOST_PIECES];
    int count;
} Cover;

static double middle_of(Interval span) {
    return (span.low + span.high) / 2;
}

static Sample sample_at(const Fitter *fitter, double x) {
    return (Sample){x, fitter->goal->function(x, fitter->goal->user)};
}

static const Sample *samples_of(const Fitter *fitter) {
    return &g_array_index(fitter->samples, Sample, 0);
}

static double piece_at(const Piece *piece, double x) {
    const double *terms = piece->terms;
    x -= middle_of(piece->span);
    return terms[0] + x * (terms[1] + x * (terms[2] + x * terms[3]));
}

/* Newton's divided differences, multiplied out. */
static Piece interpolate(const Fitter *fitter, Interval span, int degree) {
    static const double gauss[][CURVE_TERMS] = {
        {0}, {-0.57735, 0.57735}, {-0.7746, 0, 0.7746}, {-0.86114, -0.33998, 0.33998, 0.86114}};
    Piece piece = {.span = span};
    double points[CURVE_TERMS], *terms = piece.terms;
    degree = span.high > span.low ? degree : 0;
    for (int index = 0; index <= degree; index++) {
        points[index] = gauss[degree][index] * (span.high - span.low) / 2;
        terms[index] = sample_at(fitter, middle_of(span) + points[index]).y;
    }
    for (int order = 1; order <= degree; order++)
        for (int index = degree; index >= order; index--)
            terms[index] =
                (terms[index] - terms[index - 1]) / (points[index] - points[index - order]);
    for (int point = degree - 1; point >= 0; point--)
        for (int index = point; index < degree; index++)
            terms[index] -= points[point] * terms[index + 1];
    return piece;
}

static guint first_sample_from(const Fitter *fitter, double x) {
    guint low = 0, high = fitter->samples->len;
    while (low < high) {
        guint middle = (low + high) / 2;
        if (samples_of(fitter)[middle].x < x)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_near(const Piece *piece, Sample sample, double tolerance) {
    return fabs(piece_at(piece, sample.x) - sample.y) <= tolerance;
}

static bool piece_holds(const Fitter *fitter, const Piece *piece, double tolerance) {
    if (!is_near(piece, sample_at(fitter, piece->span.low), tolerance) ||
        !is_near(piece, sample_at(fitter, piece->span.high), tolerance))
        return false;
    const Sample *samples = samples_of(fitter);
    for (guint index = first_sample_from(fitter, piece->span.low);
         index < fitter->samples->len && samples[index].x <= piece->span.high; index++)
        if (!is_near(piece, samples[index], tolerance))
            return false;
    return true;
}

/* How far in from one end of the domain a single line reaches. */
static double tail_edge(const Fitter *fitter, bool above) {
    const Sample *samples = samples_of(fitter);
    int last = (int)fitter->samples->len - 1, holds = 0, fails = last;
    while (fails - holds > 1) {
        int count = (holds + fails) / 2;
        Interval span = above ? (Interval){samples[last - count].x, samples[last].x}
                              : (Interval){samples[0].x, samples[count].x};
        Piece line = interpolate(fitter, span, 1);
        *(piece_holds(fitter, &line, fitter->goal->tolerance / 4) ? &holds : &fails) = count;
    }
    return samples[above ? last - holds : holds].x;
}

static int compare_samples(const void *first, const void *second) {
    double one = ((const Sample *)first)->x, other = ((const Sample *)second)->x;
    return (one > other) - (one < other);
}

static bool add_sample(Fitter *fitter, double x) {
    Interval domain = fitter->goal->domain;
    Sample sample = sample_at(fitter, CLAMP(x, domain.low, domain.high));
    g_array_append_val(fitter->samples, sample);
    fitter->results = interval_union(fitter->results, (Interval){sample.y, sample.y});
    return isfinite(sample.y);
}

/* The first samples lie closest near 0, or as near to it as arguments usually come. */
static bool survey(Fitter *fitter) {
    const CurveGoal *goal = fitter->goal;
    Interval usual = interval_clamp(goal->usual, goal->domain);
    double centre = CLAMP(0, usual.low, usual.high);
    double unit = fmax((usual.high - usual.low) / 16, fabs(goal->argument.scale));
    double first = asinh((goal->domain.low - centre) / unit);
    double step = (asinh((goal->domain.high - centre) / unit) - first) / (WIDE_SAMPLES - 1);
    for (int index = 0; index < WIDE_SAMPLES; index++)
        if (!add_sample(fitter, centre + unit * sinh(first + index * step)))
            return false;
    double one = tail_edge(fitter, false), other = tail_edge(fitter, true);
    fitter->window = (Interval){fmin(one, other), fmax(one, other)};
    for (int index = 0; index < WINDOW_SAMPLES; index++)
        if (!add_sample(fitter, one + (other - one) * (index + 0.5) / WINDOW_SAMPLES))
            return false;
    g_array_sort(fitter->samples, compare_samples);
    return true;
}

static double word_at(const Cover *cover, double x) {
    return (x - cover->argument.offset) / cover->argument.scale;
}

static double real_at(const Cover *cover, double word) {
    return word * cover->argument.scale + cover->argument.offset;
}

static double window_words(const Fitter *fitter, const Cover *cover) {
    return fmax(fabs(word_at(cover, fitter->window.low)),
                fabs(word_at(cover, fitter->window.high)));
}

/* A window about 0 saves an addition, and is taken where that at most doubles it. */
static Cover lay_out_cells(const Fitter *fitter, Design design, Curve *curve) {
    const CurveGoal *goal = fitter->goal;
    int cells = 1 << design.cell_bits;
    bool is_signed = design.zooms || (goal->type != GPNPU_U8 && goal->type != GPNPU_U16);
    int bits = design.zooms ? WORD_BITS : 8 * gpnpu_type_bytes(goal->type);
    *curve = (Curve){.zoom.multiplier = design.zooms,
                     .cell_shift = bits - design.cell_bits,
                     .piece_shift = design.pieces > BYTE_PIECES ? PIECE_BYTES_BITS : 0,
                     .degree = design.degree,
                     .cells = {GPNPU_U8, 1, is_signed ? -cells / 2 : 0, cells, {0}}};
    if (goal->argument.offset != 0 || fitter->window.low > 0 || fitter->window.high < 0)
        curve->centre =
            goal->argument.offset +
            goal->argument.scale *
                rint((middle_of(fitter->window) - goal->argument.offset) / goal->argument.scale);
    g_auto(Evaluator) evaluator = evaluator_new(NULL, NULL);
    Cover cover = {design, curve_argument(&evaluator.alu, curve, goal->argument),
                   .cell_words = ldexp(1, curve->cell_shift)};
    if (design.zooms) {
        cover.cell_words = fmax(2 * window_words(fitter, &cover) / (cells - 2), 1);
        curve->zoom = requantiser_scaling(ldexp(1, curve->cell_shift) / cover.cell_words);
    }
    return cover;
}

static Interval span_of_cells(const Fitter *fitter, const Cover *cover, const Table *cells,
                              int first, int end) {
    double one = real_at(cover, first ? (cells->first + first) * cover->cell_words : -INFINITY);
    double other =
        real_at(cover, end < cells->count ? (cells->first + end) * cover->cell_words : INFINITY);
    return interval_clamp((Interval){fmin(one, other), fmax(one, other)}, fitter->goal->domain);
}

static bool cover_cells(const Fitter *fitter, Cover *cover, const Table *cells, double tolerance) {
    cover->count = 0;
    for (int first = 0; first < cells->count; first = cover->pieces[cover->count++].end_cell) {
        if (cover->count == cover->design.pieces)
            return false;
        int holds = first, fails = cells->count + 1;
        for (int end = cells->count; fails - holds > 1; end = (holds + fails) / 2) {
            Piece piece = interpolate(fitter, span_of_cells(fitter, cover, cells, first, end),
                                      cover->design.degree);
            piece.end_cell = end;
            *(piece_holds(fitter, &piece, tolerance) ? &holds : &fails) = end;
            if (holds == end)
                cover->pieces[cover->count] = piece;
        }
        if (holds == first)
            return false;
    }
    return true;
}

/* Pieces to spare go to accuracy. */
static bool cover_tightly(const Fitter *fitter, Cover *cover, const Table *cells) {
    const double tightening = 0.6;
    Cover trial = *cover;
    int done = 0;
    for (double tolerance = fitter->goal->tolerance;
         done < MOST_TIGHTENINGS && cover_cells(fitter, &trial, cells, tolerance);
         tolerance *= tightening, done++)
        *cover = trial;
    return done > 0;
}

/* It leaves room to add to the result, unless the tolerance needs those bits. */
static GpnpuFormat format_within(const Fitter *fitter, double magnitude) {
    double roomy = exp2(ceil(log2(fmax(magnitude, G_MINFLOAT))) - RESULT_BITS);
    double slack = 4 * fitter->goal->tolerance + interval_peak(fitter->results) / 64;
    double finest = (magnitude + 2 * slack) / INT32_MAX;
    GpnpuFormat format = gpnpu_format_plain(
        GPNPU_I32, roomy <= fitter->goal->tolerance / 4 ? roomy : fmin(finest, roomy));
    int32_t low = gpnpu_format_encode(&format, fitter->results.low - slack);
    format.high = gpnpu_format_encode(&format, fitter->results.high + slack) + 1;
    format.low = low;
    return format;
}

static int32_t word_of(double value) {
    return (int32_t)CLAMP(rint(value), INT32_MIN, INT32_MAX);
}

/* A requantiser's offset is whole, so the line is hung from a word at which it nearly is too. */
static void encode_line(const Cover *cover, const Piece *piece, const GpnpuFormat *format,
                        int32_t *words) {
    const int tries = 32;
    const double longest_stride = 1 << 20;
    double slope = piece->terms[1] * cover->argument.scale / format->scale;
    double stride = ceil(fmin(1 / (tries * fabs(slope)), longest_stride));
    IsaRequantiser by = requantiser_scaling(slope);
    double least_miss = INFINITY;
    for (int index = 0; index < tries; index++) {
        int32_t anchor = word_of(word_at(cover, middle_of(piece->span)) + index * stride);
        double level = piece_at(piece, real_at(cover, anchor)) / format->scale + format->zero_point;
        if (fabs(level - rint(level)) < least_miss) {
            least_miss = fabs(level - rint(level));
            by.bias = isa_subtract(0, anchor);
            by.offset = word_of(level);
        }
    }
    memcpy(words, (int32_t[]){by.bias, by.multiplier, by.shift, by.offset}, sizeof by);
}

/* Its terms in powers of word / 2^shift. */
static void expand(const Cover *cover, const Piece *piece, int shift, double *terms) {
    double origin = real_at(cover, 0) - middle_of(piece->span);
    memcpy(terms, piece->terms, sizeof piece->terms);
    for (int done = 0; done < CURVE_TERMS - 1; done++)
        for (int index = CURVE_TERMS - 2; index >= done; index--)
            terms[index] += origin * terms[index + 1];
    for (int index = 1; index < CURVE_TERMS; index++)
        terms[index] *= pow(ldexp(cover->argument.scale, shift), index);
}

static void encode_polynomials(const Fitter *fitter, const Cover *cover, Curve *curve) {
    double terms[MOST_PIECES][CURVE_TERMS], greatest = interval_peak(fitter->results);
    curve->term_shift = (int)ceil(log2(fmax(window_words(fitter, cover), 1)));
    for (int piece = 0; piece < cover->count; piece++) {
        double *own = terms[piece];
        expand(cover, &cover->pieces[piece], curve->term_shift, own);
        greatest = fmax(greatest, fabs(own[0]) + fabs(own[1]) + fabs(own[2]) + fabs(own[3]));
    }
    curve->format = format_within(fitter, greatest);
    for (int index = 0; index < cover->count * CURVE_TERMS; index++)
        curve->pieces.words[index] =
            word_of(terms[index / CURVE_TERMS][index % CURVE_TERMS] / curve->format.scale);
}

static void encode(const Fitter *fitter, const Cover *cover, Curve *curve) {
    curve->pieces = (Table){GPNPU_I32, CURVE_TERMS, 0, cover->count, {0}};
    for (int cell = 0, piece = 0; cell < curve->cells.count; cell++) {
        piece += cell == cover->pieces[piece].end_cell;
        curve->cells.words[cell] = piece << (PIECE_BYTES_BITS - curve->piece_shift);
    }
    if (curve->degree > 1) {
        encode_polynomials(fitter, cover, curve);
        return;
    }
    curve->stores = fitter->goal->stored != NULL;
    curve->format = curve->stores ? *fitter->goal->stored
                                  : format_within(fitter, interval_peak(fitter->results));
    for (ptrdiff_t piece = 0; piece < cover->count; piece++)
        encode_line(cover, &cover->pieces[piece], &curve->format,
                    curve->pieces.words + piece * CURVE_TERMS);
}

/* Rounding to the result's format may add a step, which is only allowed for where it stores. Far
 * out in a tail, the last bit of a slope comes to more than the tolerance. */
static bool computes_well(const Fitter *fitter, const Curve *curve) {
    const double relative_error = 2e-6;
    const CurveGoal *goal = fitter->goal;
    double allowed = 1.5 * goal->tolerance + (curve->stores ? curve->format.scale : 0);
    Interval held = format_interval(&curve->format);
    g_auto(Evaluator) evaluator = evaluator_new(NULL, NULL);
    Fixed x = goal->argument;
    for (guint first = 0; first < fitter->samples->len; first += EVALUATOR_RUN) {
        int32_t words[EVALUATOR_RUN];
        evaluator_begin(&evaluator, (int)MIN(fitter->samples->len - first, EVALUATOR_RUN));
        for (int i = 0; i < evaluator.count; i++)
            words[i] = word_of((samples_of(fitter)[first + (guint)i].x - x.offset) / x.scale);
        x.value = evaluator_read(&evaluator, words, 1);
        const int32_t *results =
            evaluator_words(&evaluator, curve_evaluate(&evaluator.alu, curve, x).value);
        for (int i = 0; i < evaluator.count; i++) {
            double wanted = sample_at(fitter, words[i] * x.scale + x.offset).y;
            double got = gpnpu_format_decode(&curve->format, results[i]);
            if (!(fabs(got - CLAMP(wanted, held.low, held.high)) <=
                  allowed + relative_error * fabs(got)))
                return false;
        }
    }
    return true;
}

static int operations_of(const CurveGoal *goal, Design design) {
    const int least_operations = 3; /* a shift and two lookups */
    return least_operations + design.zooms + (design.pieces > BYTE_PIECES) +
           (design.degree == 1 ? 1 : 2 * design.degree + (goal->stored != NULL));
}

static bool try_design(const Fitter *fitter, Design design, Curve *curve) {
    const CurveGoal *goal = fitter->goal;
    design.pieces =
        MIN(design.pieces, (goal->most_bytes - (1 << design.cell_bits)) >> PIECE_BYTES_BITS);
    if (design.pieces < BYTE_PIECES || operations_of(goal, design) > goal->most_operations)
        return false;
    Cover cover = lay_out_cells(fitter, design, curve);
    if (!cover_tightly(fitter, &cover, &curve->cells))
        return false;
    encode(fitter, &cover, curve);
    return computes_well(fitter, curve);
}

bool curve_fit(Curve *curve, const CurveGoal *goal) {
    g_autoptr(GArray) samples = g_array_new(FALSE, FALSE, sizeof(Sample));
    Fitter fitter = {goal, samples, .results = {INFINITY, -INFINITY}};
    if (!(goal->tolerance > 0) || !survey(&fitter))
        return false;
    for (size_t index = 0; index < G_N_ELEMENTS(DESIGNS); index++)
        if (try_design(&fitter, DESIGNS[index], curve))
            return true;
    return false;
}
