/* Every vector back end against the plain one, function by function, on data full of extremes. */
#include "tests/sim/harness.h"

enum { ROWS = 320, STREAM_BYTES = 8192, BACKEND_COUNT = 3 };

typedef struct {
    Row memory[ROWS + LANES_STRAY_ROWS];
    Row d;
    int32_t stream[STREAM_BYTES / 4];
} Data;

/* Does one random thing to `data`. The same seed must give the same on any back end. */
typedef void (*Exercise)(const Backend *backend, Data *data, GRand *random);

static const Backend *backend_under_test(int which) {
#ifdef LANES_X86
    extern const Backend lanes_emulated_vnni;
    if (which == 2 && gpnpu_backend_available(GPNPU_BACKEND_AVX2))
        return &lanes_emulated_vnni;
#endif
    return which == 2 ? NULL : lanes_backend(GPNPU_BACKEND_AVX2 + which);
}

static void compare(int which, Exercise exercise, int rounds) {
    const Backend *backend = backend_under_test(which);
    static Data original;
    static Data expected;
    static Data actual;
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    for (size_t i = 0; i < sizeof original / 4; i++)
        ((int32_t *)&original)[i] = random_word(random);
    for (int round = 0; round < rounds; round++) {
        expected = actual = original;
        g_rand_set_seed(random, round);
        exercise(&lanes_plain, &expected, random);
        g_rand_set_seed(random, round);
        exercise(backend, &actual, random);
        if (memcmp((const char *)&expected, (const char *)&actual, sizeof actual) != 0)
            ck_abort_msg("round %d differs", round);
    }
}

static int below(GRand *random, int end) {
    return g_rand_int_range(random, 0, end);
}

static Row *some_row(Data *data, GRand *random) {
    return &data->memory[below(random, ROWS)];
}

static uint8_t *some_stream(Data *data, GRand *random) {
    return (uint8_t *)data->stream + LANES_STRAY_BYTES + below(random, 1024);
}

static void operate(const Backend *backend, Data *data, GRand *random) {
    IsaOpcode opcode = g_rand_int_range(random, ISA_VADD, ISA_VCOS + 1);
    Row *a = some_row(data, random);
    Row *b = some_row(data, random);
    int shift = below(random, opcode == ISA_VFMUL ? 64 : 32);
    if (opcode == ISA_VSEL)
        backend->select(a, some_row(data, random), a, b);
    else
        backend->operate(opcode, b, a, b, shift);
}

static void requantise(const Backend *backend, Data *data, GRand *random) {
    int32_t words[6];
    for (int i = 0; i < 6; i++)
        words[i] = random_word(random);
    IsaRequantiser by = {words[0], words[1], words[2], words[3]};
    bool wide = g_rand_boolean(random);
    IsaRounding rounding = {wide ? INT32_MIN : words[4], wide ? INT32_MAX : words[5],
                            g_rand_boolean(random)};
    int power = (by.shift & 63) - below(random, 9);
    if (!below(random, 4)) /* a power of two makes halves common */
        by.multiplier = 1 << CLAMP(power, 0, 30);
    Row *a = some_row(data, random);
    backend->requantise(&data->d, a, &by, rounding);
    uint64_t outside = backend->outside(&data->d, words[4] / 2, words[5]);
    memcpy(&data->d, &(uint64_t){outside ^ (uint32_t)data->d.lane[0]}, sizeof outside);
    backend->requantise_each(a, a, some_row(data, random), rounding);
}

static void load_and_store(const Backend *backend, Data *data, GRand *random) {
    int offset = below(random, 64);
    backend->load(&data->d, data->memory, offset, below(random, 5));
    offset = below(random, 64);
    backend->store(data->memory, offset, below(random, 5), &data->memory[99]);
    backend->splat(&data->memory[100], random_word(random));
    Row offsets;
    int alignment = 1 << below(random, 3);
    for (int lane = 0; lane < LANES; lane++)
        offsets.lane[lane] = 8 + below(random, 64) * alignment;
    backend->look_up(&data->memory[101], data->memory, &offsets, below(random, 5));
    backend->extremes(some_row(data, random), &offsets.lane[0], &offsets.lane[1]);
    data->memory[102] = offsets;
}

static void dot(const Backend *backend, Data *data, GRand *random) {
    Dot operands = {.a = data->memory, .b = &data->memory[1]};
    operands.a_offset = below(random, 8);
    operands.a_type = below(random, 4);
    operands.b_type = below(random, 4);
    operands.count = 1 + below(random, g_rand_boolean(random) ? 600 : 40);
    operands.stream = below(random, 5) ? some_stream(data, random) : NULL;
    Row *d = &data->memory[below(random, 3)];
    backend->dot(d, g_rand_boolean(random) ? d : NULL, &operands);
}

static void transpose(const Backend *backend, Data *data, GRand *random) {
    int bytes = 1 + below(random, g_rand_boolean(random) ? 90 : 9);
    int offset = below(random, 8);
    LaneMap map = {.active = UINT64_MAX};
    if (g_rand_boolean(random))
        map.active = (uint64_t)random_word(random) << 29;
    for (int lane = 0; lane < LANES; lane++)
        map.ocm_offsets[lane] = map.active >> lane & 1 ? (lane ^ 5) * (bytes + offset % 3) : 0;
    if (g_rand_boolean(random))
        backend->scatter(data->memory, offset, some_stream(data, random), &map, bytes);
    else
        backend->gather(data->memory, offset, some_stream(data, random), &map, bytes);
}

START_TEST(alu_operations_agree) {
    compare(_i, operate, 1500);
    compare(_i, requantise, 1000);
    compare(_i, load_and_store, 300);
}

START_TEST(macs_agree) {
    compare(_i, dot, 1500);
}

START_TEST(transpositions_agree) {
    compare(_i, transpose, 600);
}

START_TEST(back_ends_have_names) {
    for (GpnpuBackend backend = 0; backend < GPNPU_BACKEND_COUNT; backend++) {
        GpnpuBackend parsed;
        ck_assert(gpnpu_backend_parse(gpnpu_backend_name(backend), &parsed, NULL));
        ck_assert_int_eq(parsed, backend);
    }
    g_autoptr(GError) error = NULL;
    ck_assert(!gpnpu_backend_parse("sse", &(GpnpuBackend){0}, &error));
    ck_assert_contains(error->message, "'sse'");
    ck_assert(gpnpu_backend_available(gpnpu_backend_best()));
}

Suite *backends_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("backends", &tests);
    for (int which = 0; which < BACKEND_COUNT; which++) {
        if (!backend_under_test(which))
            continue; /* This host cannot run it. The emulation stands in for AVX-512. */
        tcase_add_loop_test(tests, alu_operations_agree, which, which + 1);
        tcase_add_loop_test(tests, macs_agree, which, which + 1);
        tcase_add_loop_test(tests, transpositions_agree, which, which + 1);
    }
    tcase_add_test(tests, back_ends_have_names);
    return suite;
}
