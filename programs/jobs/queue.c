/* An ordered parallel map.
 *
 * The caller's thread keeps a short window of items in flight and waits for the oldest, so results
 * come in order and memory stays constant. It alone talks to the observer and the database; the
 * workers learn of a cancellation through one flag. The locks are POSIX ones because
 * ThreadSanitizer cannot see GLib's. */
#include "programs/jobs/queue.h"

#include <gpnpu/jobs.h>

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { WINDOW_PER_THREAD = 4, POLL_MICROSECONDS = 50000 };

typedef struct {
    void *item;
    bool finished;
} Slot;

typedef struct {
    Queue *queue;
    pthread_mutex_t lock;
    pthread_cond_t item_added, item_finished;
    Slot *window; /* a ring: item n is in slot n % window_size */
    int window_size;
    int64_t added, started, delivered;
    atomic_int hired;
    atomic_bool stopping;
} Pool;

int queue_threads(int wanted, int64_t items) {
    /* On a shared node, the scheduler lets a job use only some of the processors. */
    cpu_set_t allowed;
    int processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                         ? CPU_COUNT(&allowed)
                         : (int)g_get_num_processors();
    int threads = wanted > 0 ? wanted : processors;
    return (int)CLAMP(items, 1, MIN(threads, GPNPU_MAX_THREADS));
}

static bool report_progress(const Queue *queue, GError **error) {
    return gpnpu_observer_progress(queue->observer, queue->stage, queue->done, queue->total, error);
}

static bool ask_caller(void *user, const char *stage G_GNUC_UNUSED, int64_t done G_GNUC_UNUSED,
                       int64_t total G_GNUC_UNUSED) {
    Pool *pool = user;
    if (!report_progress(pool->queue, NULL))
        pool->stopping = true;
    return !pool->stopping;
}

static bool ask_flag(void *user, const char *stage G_GNUC_UNUSED, int64_t done G_GNUC_UNUSED,
                     int64_t total G_GNUC_UNUSED) {
    Pool *pool = user;
    return !pool->stopping;
}

static bool run_alone(Queue *queue, GError **error) {
    Pool pool = {.queue = queue};
    GpnpuObserver observer = {.progress = ask_caller, .user = &pool};
    QueueWorker worker = {.observer = &observer};
    while (report_progress(queue, error)) {
        void *item = queue->next(queue->user);
        if (!item)
            return true;
        queue->work(queue->user, &worker, item);
        bool delivered = pool.stopping ? gpnpu_fail(error, GPNPU_ERROR_CANCELLED, "cancelled")
                                       : queue->deliver(queue->user, item, error);
        queue->free_item(item);
        if (!delivered)
            break;
    }
    return false;
}

static void *work_until_stopped(void *user) {
    Pool *pool = user;
    GpnpuObserver observer = {.progress = ask_flag, .user = pool};
    QueueWorker worker = {.index = pool->hired++, .observer = &observer};
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        if (pool->started == pool->added) {
            pthread_cond_wait(&pool->item_added, &pool->lock);
            continue;
        }
        Slot *slot = &pool->window[pool->started++ % pool->window_size];
        pthread_mutex_unlock(&pool->lock);
        pool->queue->work(pool->queue->user, &worker, slot->item);
        pthread_mutex_lock(&pool->lock);
        slot->finished = true;
        pthread_cond_signal(&pool->item_finished);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void fill_window(Pool *pool) {
    while (pool->added - pool->delivered < pool->window_size) {
        void *item = pool->queue->next(pool->queue->user);
        if (!item)
            return;
        pthread_mutex_lock(&pool->lock);
        pool->window[pool->added++ % pool->window_size] = (Slot){.item = item};
        pthread_cond_signal(&pool->item_added);
        pthread_mutex_unlock(&pool->lock);
    }
}

/* Gives up after a moment, so that the observer is asked even while one item takes long. */
static bool wait_briefly(Pool *pool, const Slot *slot) {
    int64_t microseconds = g_get_real_time() + POLL_MICROSECONDS;
    struct timespec deadline = {.tv_sec = microseconds / G_USEC_PER_SEC,
                                .tv_nsec = microseconds % G_USEC_PER_SEC * 1000};
    pthread_mutex_lock(&pool->lock);
    if (!slot->finished)
        pthread_cond_timedwait(&pool->item_finished, &pool->lock, &deadline);
    bool finished = slot->finished;
    pthread_mutex_unlock(&pool->lock);
    return finished;
}

static bool deliver_all(Pool *pool, GError **error) {
    Queue *queue = pool->queue;
    while (report_progress(queue, error)) {
        fill_window(pool);
        if (pool->delivered == pool->added)
            return true;
        Slot *oldest = &pool->window[pool->delivered % pool->window_size];
        if (!wait_briefly(pool, oldest))
            continue;
        if (!queue->deliver(queue->user, oldest->item, error))
            break;
        queue->free_item(oldest->item);
        pool->delivered++;
    }
    return false;
}

bool queue_run(Queue *queue, GError **error) {
    if (queue->threads == 1)
        return run_alone(queue, error);
    Pool pool = {.queue = queue,
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .item_added = PTHREAD_COND_INITIALIZER,
                 .item_finished = PTHREAD_COND_INITIALIZER,
                 .window_size = WINDOW_PER_THREAD * queue->threads};
    g_autofree Slot *window = pool.window = g_new(Slot, pool.window_size);
    g_autofree pthread_t *threads = g_new(pthread_t, queue->threads);
    int count = 0;
    while (count < queue->threads &&
           pthread_create(&threads[count], NULL, work_until_stopped, &pool) == 0)
        count++;
    bool finished = count > 0 ? deliver_all(&pool, error) : run_alone(queue, error);

    pthread_mutex_lock(&pool.lock);
    pool.stopping = true;
    pthread_cond_broadcast(&pool.item_added);
    pthread_mutex_unlock(&pool.lock);
    while (count > 0)
        pthread_join(threads[--count], NULL);
    for (int64_t index = pool.delivered; index < pool.added; index++)
        queue->free_item(window[index % pool.window_size].item);
    return finished;
}
