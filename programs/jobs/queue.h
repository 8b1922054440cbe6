/* Does items of work on several threads, and hands them back in their order. */
#ifndef GPNPU_JOBS_QUEUE_H
#define GPNPU_JOBS_QUEUE_H

#include <gpnpu/base.h>

typedef struct {
    int index;                     /* from 0, below the number of threads */
    const GpnpuObserver *observer; /* tells long work when the queue is cancelled */
} QueueWorker;

typedef struct {
    int threads; /* with 1, everything happens on the caller's thread */
    /* The next item, or NULL after the last. On the caller's thread. */
    void *(*next)(void *user);
    void (*work)(void *user, const QueueWorker *worker, void *item);
    /* On the caller's thread. Returning false stops the queue. */
    bool (*deliver)(void *user, void *item, GError **error);
    GDestroyNotify free_item;
    void *user;

    const GpnpuObserver *observer;
    const char *stage;
    int64_t done, total; /* the progress to report; the callbacks keep `done` up to date */
} Queue;

/* The threads to use for `items` of work where `wanted`, or else 0, were asked for. */
int queue_threads(int wanted, int64_t items);

bool queue_run(Queue *queue, GError **error);

#endif
