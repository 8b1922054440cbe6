/* The overlap test against marking every byte. */
#include "tests/sim/harness.h"

enum { SPACE_BYTES = 4096 };

static Footprint random_footprint(GRand *random) {
    uint32_t counts[DIMENSIONS];
    int32_t strides[DIMENSIONS];
    for (int i = 0; i < DIMENSIONS; i++) {
        counts[i] = g_rand_int_range(random, 1, 6);
        strides[i] = g_rand_int_range(random, -12, 13) * (g_rand_boolean(random) ? 12 : 1);
    }
    return footprint_strided(SPACE_BYTES / 2 + g_rand_int_range(random, 0, 64),
                             g_rand_int_range(random, 1, 5), counts, strides);
}

/* Returns whether a byte had the mark already. */
static bool mark(const Footprint *footprint, uint8_t *marks, int bit) {
    bool twice = false;
    EACH_RUN (footprint->counts, i, j, k)
        for (int byte = 0; byte < footprint->bytes; byte++) {
            twice |= marks[footprint_run(footprint, i, j, k) + byte] & bit;
            marks[footprint_run(footprint, i, j, k) + byte] |= bit;
        }
    return twice;
}

START_TEST(overlap_is_exact) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int overlapping = 0;
    for (int i = 0; i < 20000; i++) {
        Footprint first = random_footprint(random);
        Footprint second = random_footprint(random);
        uint8_t marks[SPACE_BYTES] = {0};
        bool repeats_itself = mark(&first, marks, 1);
        mark(&second, marks, 2);
        bool expected = memchr(marks, 3, sizeof marks);
        if (footprint_overlaps(&first, &second) != expected ||
            (repeats_itself && footprint_is_nested(&first)))
            ck_abort_msg("pair %d is misjudged", i);
        overlapping += expected;
    }
    ck_assert(overlapping > 2000 && overlapping < 18000);
}

/* All but the smallest stride are multiples of 4, and that one is too small to make up for it, so
 * the search learns nothing until its last level and gives up. */
START_TEST(awkward_strides_are_still_exact) {
    Footprint first = footprint_strided(0, 1, (uint32_t[]){2, 60, 60}, (int32_t[]){1, 4004, 4036});
    for (int start = 2; start <= 4; start += 2) {
        Footprint second =
            footprint_strided(start, 1, (uint32_t[]){60, 60, 60}, (int32_t[]){4012, 4020, 4024});
        ck_assert_int_eq(footprint_overlaps(&first, &second), start == 4);
    }
}

Suite *footprint_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("footprint", &tests);
    tcase_add_test(tests, overlap_is_exact);
    tcase_add_test(tests, awkward_strides_are_still_exact);
    return suite;
}
