/* Groups concurrent requests into batches, so that they share one query or one commit.
 *
 *     batcher_submit() ---+                   +--> handler, on a submitting thread
 *                         +--> FIFO queue ----+
 *     batcher_enqueue() --+                   +--> handler, on a worker thread
 *
 * 1. At most `max_concurrent_batches` batches run at once.
 * 2. No request waits for a batch to fill. A batch is whatever was queued when it could start, so
 *    batches grow with the load.
 * 3. A request's batch starts after the request arrived.
 *
 * One batcher is used either through batcher_submit() or through its workers. */
#ifndef BASE_BATCHER_H
#define BASE_BATCHER_H

#include <dibs/common.h>

#include <pthread.h>

typedef struct batch_request {
    void *payload;
    struct batch_request *next;
} batch_request;

/* Handles a list of requests, in order of arrival. batcher_submit() returns the status to each of
 * them. A worker ignores it, and does not touch the requests again. */
typedef dibs_status (*batch_handler)(const batch_request *requests, void *context,
                                     dibs_error *error);

typedef struct {
    batch_handler handler;
    void *context;
    size_t max_concurrent_batches;
    size_t max_batch_size;   /* 0 for no limit */
    size_t max_queue_length; /* for batcher_enqueue() */
} batcher_options;

typedef struct {
    batcher_options options;
    pthread_mutex_t lock;
    batch_request *first, *last;
    size_t queue_length;
    size_t running_count;

    pthread_cond_t has_work;
    bool is_stopping;
    size_t worker_count;
    pthread_t *workers;
} batcher;

/* There is nothing to free unless workers are started. */
void batcher_init(batcher *self, batcher_options options);

/* Runs the request immediately if fewer than `max_concurrent_batches` are running. Otherwise
 * blocks; the first waiter runs the queued requests as one batch. */
[[nodiscard]] dibs_status batcher_submit(batcher *self, void *payload, dibs_error *error);

/* Starts `max_concurrent_batches` threads. Returns false if memory or threads run out. Call
 * batcher_stop_workers() in either case. */
[[nodiscard]] bool batcher_start_workers(batcher *self);

/* Queues a request for the workers, and borrows it until its handler runs. Returns false if the
 * queue has `max_queue_length` requests. */
[[nodiscard]] bool batcher_enqueue(batcher *self, batch_request *request);

/* Waits until the workers have emptied the queue. Accepts a zeroed batcher. */
void batcher_stop_workers(batcher *self);

#endif
