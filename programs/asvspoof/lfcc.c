/* The detector's front end as a kernel: asvspoof.Lfcc(waveform, filterbank, dct) -> features.
 *
 * The waveform [1, samples] is pre-emphasised and cut into centred frames. Each frame's power
 * spectrum goes through the constant filterbank [256, 20], a logarithm and the constant DCT [20,
 * 20], and its log energy takes the place of the first coefficient. Two rounds of differences over
 * time make [1, frames, 60].
 *
 * On the device a PE does a whole frame. Near-silent frames decide the verdict, so each is first
 * scaled by a power of two to fill its bits. The windowed basis is even or odd about the frame's
 * centre, so the frame is folded into sums and differences, which halves the products. */
#include <gpnpu/kernel.h>

#include <float.h>
#include <math.h>

enum { WAVEFORM, FILTERBANK, DCT };
enum {
    HOP = 160,
    FRAME = 2 * HOP,
    FOLDED = HOP + 1, /* the centre, the pairs around it, and the frame's first sample */
    DFT_LENGTH = 1024,
    BINS = 256,
    BANDS = 20,
    FEATURES = 3 * BANDS,
    /* The lowest bins are faint after pre-emphasis, and get a 16-bit basis. The rest take half the
     * time with 8 bits. */
    FINE_BINS = 64,
    /* Steps of the fine operands. The window's sum of 87 times both is just below 2^31. */
    FOLDED_STEPS = 8000,
    FINE_STEPS = 3000,
};

static const double PRE_EMPHASIS = 0.97;
static const double LOG_FLOOR = FLT_EPSILON;
static const double GREATEST_LOG = 8; /* of a band, to base 10 */

static int64_t frames_of(const GpnpuCall *call) {
    return gpnpu_call_input_shape(call, WAVEFORM)->extents[1] / HOP + 1;
}

static bool is_constant_matrix(const GpnpuCall *call, int input, int64_t rows) {
    return gpnpu_call_constant(call, input) &&
           gpnpu_shape_equal(gpnpu_call_input_shape(call, input), &(GpnpuShape){2, {rows, BANDS}});
}

static bool lfcc_shape(const GpnpuCall *call, GpnpuShape *output, GError **error) {
    const GpnpuShape *waveform = gpnpu_call_input_shape(call, WAVEFORM);
    if (waveform->rank != 2 || waveform->extents[0] != 1 || waveform->extents[1] < FRAME)
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                          "the waveform must be [1, samples], with at least %d samples", FRAME);
    if (!is_constant_matrix(call, FILTERBANK, BINS) || !is_constant_matrix(call, DCT, BANDS))
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                          "the filterbank and the DCT must be constants of [%d, %d] and [%d, %d]",
                          BINS, BANDS, BANDS, BANDS);
    *output = (GpnpuShape){3, {1, frames_of(call), FEATURES}};
    return true;
}

/* [bin][cosine, sine][distance from the frame's centre], with the Hamming window in it. */
static float *make_basis(void) {
    float *basis = g_new(float, (size_t)BINS * 2 * FOLDED);
    for (int bin = 0; bin < BINS; bin++) {
        for (int distance = 0; distance < FOLDED; distance++) {
            double window = 0.54 + 0.46 * cos(G_PI * distance / HOP);
            double angle = 2 * G_PI * bin * distance / DFT_LENGTH;
            basis[2 * bin * FOLDED + distance] = (float)(window * cos(angle));
            basis[(2 * bin + 1) * FOLDED + distance] = (float)(window * sin(angle));
        }
    }
    return basis;
}

static double emphasised_at(const float *waveform, int64_t samples, int64_t index) {
    if (index < 0 || index >= samples)
        return 0;
    return waveform[index] - (index ? (float)PRE_EMPHASIS * waveform[index - 1] : 0);
}

static void reference_cepstrum(const float *const *inputs, int64_t samples, int64_t centre,
                               const float *basis, float *cepstrum) {
    double even[FOLDED], odd[FOLDED], bands[BANDS] = {0}, energy = 0;
    for (int distance = 0; distance < FOLDED; distance++) {
        double before = emphasised_at(inputs[WAVEFORM], samples, centre - distance);
        double after =
            distance % HOP ? emphasised_at(inputs[WAVEFORM], samples, centre + distance) : 0;
        even[distance] = after + before;
        odd[distance] = after - before;
    }
    for (int bin = 0; bin < BINS; bin++) {
        double real = 0, imaginary = 0;
        for (int distance = 0; distance < FOLDED; distance++) {
            real += even[distance] * basis[2 * bin * FOLDED + distance];
            imaginary += odd[distance] * basis[(2 * bin + 1) * FOLDED + distance];
        }
        double power = real * real + imaginary * imaginary;
        energy += power / DFT_LENGTH;
        for (int band = 0; band < BANDS; band++)
            bands[band] += power * inputs[FILTERBANK][bin * BANDS + band];
    }
    for (int band = 0; band < BANDS; band++)
        bands[band] = log10(bands[band] + LOG_FLOOR);
    for (int order = 0; order < BANDS; order++) {
        double sum = 0;
        for (int band = 0; band < BANDS; band++)
            sum += bands[band] * inputs[DCT][band * BANDS + order];
        cepstrum[order] = (float)(order ? sum : log10(energy + LOG_FLOOR));
    }
}

static void lfcc_reference(const GpnpuCall *call, const float *const *inputs, float *output) {
    int64_t frames = frames_of(call);
    g_autofree float *basis = make_basis();
    for (int64_t frame = 0; frame < frames; frame++)
        reference_cepstrum(inputs, gpnpu_call_input_shape(call, WAVEFORM)->extents[1], frame * HOP,
                           basis, output + frame * FEATURES);
    for (int column = BANDS; column < FEATURES; column++)
        for (int64_t frame = 0; frame < frames; frame++)
            output[frame * FEATURES + column] =
                output[MIN(frame + 1, frames - 1) * FEATURES + column - BANDS] -
                output[MAX(frame - 1, 0) * FEATURES + column - BANDS];
}

static void store_zero(GpnpuCode *code, const GpnpuBuffer *windows,
                       G_GNUC_UNUSED const void *user) {
    gpnpu_store(code, windows[0], 0, gpnpu_number(code, 0));
}

static void copy_element(GpnpuCode *code, const GpnpuBuffer *windows,
                         G_GNUC_UNUSED const void *user) {
    gpnpu_store(code, windows[1], 0, gpnpu_load(code, windows[0], 0));
}

static void emphasise_sample(GpnpuCode *code, const GpnpuBuffer *windows,
                             G_GNUC_UNUSED const void *user) {
    GpnpuValue before = gpnpu_affine(code, gpnpu_load(code, windows[0], 0), (float)PRE_EMPHASIS, 0);
    gpnpu_store(code, windows[1], 0, gpnpu_subtract(code, gpnpu_load(code, windows[0], 1), before));
}

static GpnpuWindow written_from(GpnpuArray array, int64_t first, int64_t row_step) {
    return (GpnpuWindow){array, first, row_step, .column_step = 1, .written = true};
}

/* The pre-emphasised waveform, with the zeros that the first and last frames reach into. */
static GpnpuArray emphasise(GpnpuCode *code, const GpnpuCall *call) {
    int64_t samples = gpnpu_call_input_shape(call, WAVEFORM)->extents[1];
    GpnpuArray waveform = gpnpu_array_input(code, WAVEFORM);
    /* The spare bits let two samples be added as they are. */
    GpnpuFormat format =
        gpnpu_format_holding(GPNPU_I32, 2 * gpnpu_array_magnitude(code, waveform), 1 << 29);
    GpnpuArray signal = gpnpu_array_scratch(code, "emphasised", format, samples + FRAME);
    gpnpu_for_each(
        code, &(GpnpuItems){2, HOP, {written_from(signal, 0, HOP + samples)}, .body = store_zero});
    gpnpu_for_each(code,
                   &(GpnpuItems){.windows = {{.array = waveform}, written_from(signal, HOP, 0)},
                                 .body = copy_element});
    GpnpuWindow pairs = {waveform, .column_step = 1, .length = 2};
    gpnpu_for_each(code, &(GpnpuItems){1,
                                       samples - 1,
                                       {pairs, written_from(signal, HOP + 1, 0)},
                                       .body = emphasise_sample});
    return signal;
}

typedef struct {
    const float *filterbank;
    GpnpuArray fine_basis, coarse_basis, dct;
    double signal_magnitude;
} Tables;

/* The exponent that brings a frame's greatest sample just below 1. */
static GpnpuValue frame_exponent(GpnpuCode *code, GpnpuBuffer frame, double magnitude) {
    const int unrolled = 16;
    GpnpuVariable peak = gpnpu_variable(code, magnitude, gpnpu_number(code, 0));
    gpnpu_loop(code, FRAME / unrolled);
    GpnpuValue least = gpnpu_load(code, frame, 0), greatest = least;
    for (int index = 1; index < unrolled; index++) {
        GpnpuValue sample = gpnpu_load(code, frame, index);
        least = gpnpu_min(code, least, sample);
        greatest = gpnpu_max(code, greatest, sample);
    }
    greatest = gpnpu_max(code, greatest, gpnpu_affine(code, least, -1, 0));
    gpnpu_set(code, peak, gpnpu_max(code, gpnpu_get(code, peak), greatest));
    gpnpu_slide(code, frame, unrolled);
    gpnpu_loop_end(code);
    return gpnpu_apply(code, GPNPU_EXPONENT, gpnpu_get(code, peak));
}

/* The sums and differences of the scaled samples that lie equally far from the centre. */
static void fold_frame(GpnpuCode *code, GpnpuBuffer frame, GpnpuValue exponent, GpnpuBuffer even,
                       GpnpuBuffer odd) {
    GpnpuValue gain = gpnpu_affine(code, exponent, -1, 0);
    for (int distance = 0; distance < FOLDED; distance++) {
        GpnpuValue before = gpnpu_load(code, frame, HOP - distance);
        GpnpuValue after =
            distance % HOP ? gpnpu_load(code, frame, HOP + distance) : gpnpu_number(code, 0);
        GpnpuValue sum = gpnpu_ldexp(code, gpnpu_add(code, after, before), gain, 2);
        GpnpuValue difference = gpnpu_ldexp(code, gpnpu_subtract(code, after, before), gain, 2);
        gpnpu_store(code, even, distance, sum);
        gpnpu_store(code, odd, distance, difference);
    }
}

/* log10(2^(2 exponent) e^logarithm + LOG_FLOOR), which never leaves the logarithms. */
static GpnpuValue unscaled_log(GpnpuCode *code, GpnpuValue logarithm, GpnpuValue exponent) {
    GpnpuValue above_floor =
        gpnpu_add(code, logarithm, gpnpu_affine(code, exponent, 2 * G_LN2, -log(LOG_FLOOR)));
    return gpnpu_affine(code, gpnpu_apply(code, GPNPU_SOFTPLUS, above_floor), 1 / G_LN10,
                        log10(LOG_FLOOR));
}

static int last_bin_of(const float *filterbank, int band) {
    int bin = BINS - 1;
    while (bin > 0 && filterbank[bin * BANDS + band] == 0)
        bin--;
    return bin;
}

static GpnpuValue bin_power(GpnpuCode *code, GpnpuBuffer even, GpnpuBuffer odd, GpnpuBuffer basis,
                            int64_t bin) {
    GpnpuValue real = gpnpu_dot(code, even, 0, basis, 2 * bin * FOLDED, FOLDED);
    GpnpuValue imaginary = gpnpu_dot(code, odd, 0, basis, (2 * bin + 1) * FOLDED, FOLDED);
    GpnpuValue square = gpnpu_multiply(code, imaginary, imaginary, INFINITY);
    return gpnpu_add(code, gpnpu_multiply(code, real, real, INFINITY), square);
}

/* The loop over bins is unrolled, so the filterbank's zeros cost nothing and a band needs its
 * registers only from its first bin to its last. Returns the logarithm of the scaled energy. */
static GpnpuValue filter_spectrum(GpnpuCode *code, const Tables *tables, GpnpuBuffer even,
                                  GpnpuBuffer odd, GpnpuValue exponent, GpnpuBuffer logs) {
    GpnpuBuffer fine = gpnpu_buffer_broadcast(code, tables->fine_basis);
    GpnpuBuffer coarse = gpnpu_buffer_broadcast(code, tables->coarse_basis);
    GpnpuValue energy = gpnpu_number(code, 0);
    GpnpuValue sums[BANDS];
    int last_bins[BANDS];
    for (int band = 0; band < BANDS; band++) {
        sums[band] = energy;
        last_bins[band] = last_bin_of(tables->filterbank, band);
    }
    for (int bin = 0; bin < BINS; bin++) {
        GpnpuValue power = bin < FINE_BINS ? bin_power(code, even, odd, fine, bin)
                                           : bin_power(code, even, odd, coarse, bin - FINE_BINS);
        energy = gpnpu_add(code, energy, gpnpu_affine(code, power, 1.0 / DFT_LENGTH, 0));
        for (int band = 0; band < BANDS; band++) {
            double weight = tables->filterbank[bin * BANDS + band];
            sums[band] = gpnpu_add(code, sums[band], gpnpu_affine(code, power, weight, 0));
            if (bin == last_bins[band])
                gpnpu_store(code, logs, band,
                            unscaled_log(code, gpnpu_apply(code, GPNPU_LOG, sums[band]), exponent));
        }
    }
    return gpnpu_apply(code, GPNPU_LOG, energy);
}

static void frame_cepstrum(GpnpuCode *code, const GpnpuBuffer *windows, const void *user) {
    const Tables *tables = user;
    GpnpuFormat folded = gpnpu_format_holding(GPNPU_I16, 2, FOLDED_STEPS);
    GpnpuBuffer even = gpnpu_buffer_local(code, "even", folded, FOLDED);
    GpnpuBuffer odd = gpnpu_buffer_local(code, "odd", folded, FOLDED);
    GpnpuBuffer logs =
        gpnpu_buffer_local(code, "logs", gpnpu_format_holding(GPNPU_I16, GREATEST_LOG, 0), BANDS);

    gpnpu_code_region(code, "frames");
    GpnpuValue exponent = frame_exponent(code, windows[0], tables->signal_magnitude);
    fold_frame(code, windows[0], exponent, even, odd);
    gpnpu_code_region(code, "spectrum");
    GpnpuValue log_energy = filter_spectrum(code, tables, even, odd, exponent, logs);
    gpnpu_code_region(code, "cepstrum");
    gpnpu_store(code, windows[1], 0, unscaled_log(code, log_energy, exponent));
    GpnpuBuffer dct = gpnpu_buffer_broadcast(code, tables->dct);
    for (int64_t order = 1; order < BANDS; order++)
        gpnpu_store(code, windows[1], order, gpnpu_dot(code, logs, 0, dct, order * BANDS, BANDS));
}

/* The DCT by rows of the result. Returns the greatest magnitude that a coefficient can have. */
static double add_dct(GpnpuCode *code, const float *matrix, GpnpuArray *dct) {
    float rows[BANDS][BANDS];
    double peak = G_MINFLOAT, greatest_sum = 1;
    for (int order = 0; order < BANDS; order++) {
        double sum = 0;
        for (int band = 0; band < BANDS; band++) {
            rows[order][band] = matrix[band * BANDS + order];
            peak = fmax(peak, fabsf(rows[order][band]));
            sum += fabsf(rows[order][band]);
        }
        greatest_sum = fmax(greatest_sum, sum);
    }
    double steps = (UINT16_MAX - BANDS) * peak / greatest_sum;
    *dct = gpnpu_array_constant(code, "dct", gpnpu_format_holding(GPNPU_I16, peak, (int32_t)steps),
                                &rows[0][0], (int64_t)BANDS * BANDS);
    return greatest_sum * GREATEST_LOG;
}

static void subtract_elements(GpnpuCode *code, const GpnpuBuffer *windows,
                              G_GNUC_UNUSED const void *user) {
    GpnpuValue earlier = gpnpu_load(code, windows[1], 0);
    GpnpuValue later = gpnpu_load(code, windows[0], 0);
    gpnpu_store(code, windows[2], 0, gpnpu_subtract(code, later, earlier));
}

static GpnpuWindow rows_from(GpnpuArray array, int64_t frame, int64_t frame_step) {
    return (GpnpuWindow){array, frame * BANDS, frame_step * BANDS, .column_step = 1};
}

/* Each frame's successor less its predecessor. The two end frames stand in for those they lack. */
static GpnpuArray differences(GpnpuCode *code, const char *name, GpnpuArray of, int64_t frames) {
    GpnpuFormat format = gpnpu_format_holding(GPNPU_I16, 2 * gpnpu_array_magnitude(code, of), 0);
    GpnpuArray result = gpnpu_array_scratch(code, name, format, frames * BANDS);
    GpnpuItems middle = {
        frames - 2,
        BANDS,
        {rows_from(of, 2, 1), rows_from(of, 0, 1), written_from(result, BANDS, BANDS)},
        .body = subtract_elements};
    GpnpuItems ends = {2,
                       BANDS,
                       {rows_from(of, 1, frames - 2), rows_from(of, 0, frames - 2),
                        written_from(result, 0, (frames - 1) * BANDS)},
                       .body = subtract_elements};
    gpnpu_for_each(code, &middle);
    gpnpu_for_each(code, &ends);
    return result;
}

static void lfcc_device(GpnpuCode *code, const GpnpuCall *call) {
    int64_t frames = frames_of(call);
    gpnpu_code_region(code, "emphasis");
    GpnpuArray signal = emphasise(code, call);

    g_autofree float *basis = make_basis();
    const int64_t bin_length = (int64_t)2 * FOLDED;
    Tables tables = {
        .filterbank = gpnpu_call_constant(call, FILTERBANK),
        .fine_basis =
            gpnpu_array_constant(code, "fine basis", gpnpu_format_holding(GPNPU_I16, 1, FINE_STEPS),
                                 basis, FINE_BINS * bin_length),
        .coarse_basis =
            gpnpu_array_constant(code, "coarse basis", gpnpu_format_holding(GPNPU_I8, 1, 0),
                                 basis + FINE_BINS * bin_length, (BINS - FINE_BINS) * bin_length),
        .signal_magnitude = gpnpu_array_magnitude(code, signal),
    };
    double magnitude = add_dct(code, gpnpu_call_constant(call, DCT), &tables.dct);
    GpnpuArray parts[3] = {gpnpu_array_scratch(
        code, "cepstra", gpnpu_format_holding(GPNPU_I16, magnitude, 0), frames * BANDS)};
    gpnpu_code_region(code, "frames");
    gpnpu_for_each(code,
                   &(GpnpuItems){
                       .rows = frames,
                       .windows = {{signal, .row_step = HOP, .length = FRAME},
                                   {parts[0], .row_step = BANDS, .length = BANDS, .written = true}},
                       .body = frame_cepstrum,
                       .user = &tables,
                   });

    gpnpu_code_region(code, "deltas");
    parts[1] = differences(code, "deltas", parts[0], frames);
    parts[2] = differences(code, "second deltas", parts[1], frames);
    for (int64_t part = 0; part < 3; part++) {
        GpnpuWindow columns = written_from(gpnpu_array_output(code), part * BANDS, FEATURES);
        gpnpu_for_each(code, &(GpnpuItems){frames,
                                           BANDS,
                                           {rows_from(parts[part], 0, 1), columns},
                                           .body = copy_element});
    }
}

static const GpnpuKernel lfcc_kernel = {
    .domain = "asvspoof",
    .name = "Lfcc",
    .input_count = 3,
    .input_types = {GPNPU_I16},
    .output_type = GPNPU_I16,
    .shape = lfcc_shape,
    .reference = lfcc_reference,
    .device = lfcc_device,
};

GPNPU_KERNELS(&lfcc_kernel);
