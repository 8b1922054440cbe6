/* The ordered parallel map: order, a bounded window, and stopping. */
#include "programs/jobs/queue.h"
#include "tests/jobs/suites.h"

enum { ITEMS = 300 };

typedef struct {
    int threads, made, delivered;
    int refused_item; /* delivering it fails */
    int endless_item; /* working on it ends only by cancellation, which it also brings about */
    _Atomic bool cancelling;
} Script;

static void *next(void *user) {
    Script *script = user;
    if (script->made == ITEMS)
        return NULL;
    ck_assert_int_lt(script->made - script->delivered, 4L * script->threads);
    script->made++;
    return g_memdup2(&script->made, sizeof script->made);
}

static void work(void *user, const QueueWorker *worker, void *item) {
    Script *script = user;
    int *number = item;
    g_assert(worker->index < script->threads);
    g_usleep((gulong)*number * 7919 % 300);
    if (*number == script->endless_item) {
        script->cancelling = true;
        while (gpnpu_observer_progress(worker->observer, "endless", 0, 0, NULL))
            g_usleep(100);
    }
    *number = -*number;
}

static bool deliver(void *user, void *item, GError **error) {
    Script *script = user;
    ck_assert_int_eq(-*(int *)item, ++script->delivered);
    return script->delivered != script->refused_item ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "refused");
}

static bool carry_on(void *user, const char *stage, int64_t done G_GNUC_UNUSED,
                     int64_t total G_GNUC_UNUSED) {
    ck_assert_str_eq(stage, "test");
    return !((Script *)user)->cancelling;
}

static bool play(Script *script, GError **error) {
    GpnpuObserver observer = {.progress = carry_on, .user = script};
    Queue queue = {script->threads, next,      work,   deliver, g_free,
                   script,          &observer, "test", 0,       ITEMS};
    return queue_run(&queue, error);
}

START_TEST(all_items_come_back_in_order) {
    Script script = {.threads = _i};
    ck_assert(play(&script, NULL));
    ck_assert_int_eq(script.delivered, ITEMS);
}
END_TEST

START_TEST(a_failed_delivery_stops_the_queue) {
    Script script = {.threads = _i, .refused_item = 10};
    g_autoptr(GError) error = NULL;
    ck_assert(!play(&script, &error));
    ck_assert_str_eq(error->message, "refused");
    ck_assert_int_eq(script.delivered, 10);
}
END_TEST

START_TEST(cancelling_reaches_work_in_progress) {
    Script script = {.threads = _i, .endless_item = 10};
    g_autoptr(GError) error = NULL;
    ck_assert(!play(&script, &error));
    ck_assert_int_eq(error->code, GPNPU_ERROR_CANCELLED);
    ck_assert_int_lt(script.delivered, 10);
}
END_TEST

Suite *queue_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("queue", &tests);
    tcase_add_loop_test(tests, all_items_come_back_in_order, 1, 5);
    tcase_add_loop_test(tests, a_failed_delivery_stops_the_queue, 1, 4);
    tcase_add_loop_test(tests, cancelling_reaches_work_in_progress, 1, 4);
    return suite;
}
