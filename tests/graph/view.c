/* Composing views, against following every index through both. */
#include "suites.h"

#include "compiler/graph/view.h"

static GpnpuShape random_shape(GRand *generator, int most) {
    GpnpuShape shape = {.rank = g_rand_int_range(generator, 0, 4)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.extents[axis] = g_rand_int_range(generator, 1, most + 1);
    return shape;
}

static View random_view(GRand *generator, int rank, int64_t elements) {
    View view = {.offset = g_rand_int_range(generator, 0, (gint32)elements)};
    for (int axis = 0; axis < rank; axis++)
        view.strides[axis] = g_rand_int_range(generator, -6, 13);
    return view;
}

static int64_t place_of(int64_t element, const GpnpuShape *shape, const View *layout) {
    int64_t place = layout->offset;
    for (int axis = shape->rank - 1; axis >= 0; element /= shape->extents[axis--])
        place += element % shape->extents[axis] * layout->strides[axis];
    return place;
}

START_TEST(a_composed_view_reads_the_same_places) {
    g_autoptr(GRand) generator = g_rand_new_with_seed(1);
    int composed = 0, refused = 0, wrong = 0;
    for (int trial = 0; trial < 100000; trial++) {
        GpnpuShape source = random_shape(generator, 6), shape = random_shape(generator, 3);
        int64_t elements = gpnpu_shape_elements(&source), first, last;
        View layout = random_view(generator, source.rank, 50), result;
        View view = random_view(generator, shape.rank, elements);
        view_bounds(&shape, &view, &first, &last);
        if (first < 0 || last >= elements)
            continue;
        bool done = view_compose(&shape, &view, &source, &layout, &result);
        composed += done;
        refused += !done;
        for (int64_t i = 0; done && i < gpnpu_shape_elements(&shape); i++)
            wrong += place_of(i, &shape, &result) !=
                     place_of(place_of(i, &shape, &view), &source, &layout);
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert_int_gt(composed, 1000);
    ck_assert_int_gt(refused, 1000);
}
END_TEST

START_TEST(rows_join_only_where_they_lie_end_to_end) {
    GpnpuShape source = {3, {4, 5, 6}}, rows = {2, {20, 6}};
    View view = view_dense(&rows), result;
    ck_assert(view_compose(&rows, &view, &source, &(View){7, {40, 8, 1}}, &result));
    ck_assert_int_eq(result.offset, 7);
    ck_assert_int_eq(result.strides[0], 8);
    ck_assert(!view_compose(&rows, &view, &source, &(View){7, {48, 8, 1}}, &result));
}
END_TEST

Suite *view_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("view", &tests);
    tcase_add_test(tests, a_composed_view_reads_the_same_places);
    tcase_add_test(tests, rows_join_only_where_they_lie_end_to_end);
    return suite;
}
