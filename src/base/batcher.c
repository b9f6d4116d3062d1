#include "base/batcher.h"

#include <semaphore.h>
#include <stdlib.h>

#include "base/threads.h"

void batcher_init(batcher *self, batcher_options options) {
    *self = (batcher){
        .options = options,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
    };
}

/* The queue. The caller holds the lock. */

static void push_request(batcher *self, batch_request *request) {
    request->next = nullptr;
    *(self->first == nullptr ? &self->first : &self->last->next) = request;
    self->last = request;
    self->queue_length++;
}

/* Returns nullptr if the queue is empty. */
static batch_request *pop_request(batcher *self) {
    batch_request *const request = self->first;
    if (request != nullptr) {
        self->first = request->next;
        self->queue_length--;
        request->next = nullptr;
    }
    return request;
}

/* Moves queued requests to the batch that starts with `first`. */
static void fill_batch(batcher *self, batch_request *first) {
    batch_request *last = first;
    for (size_t size = 1; size != self->options.max_batch_size && self->first != nullptr; size++) {
        last->next = pop_request(self);
        last = last->next;
    }
}

/* Blocking requests */

/* Each waits on a semaphore of its own, so that woken threads do not contend for the lock. */
typedef struct {
    batch_request request;
    sem_t wakeup;
    bool is_done; /* otherwise it was woken to lead the next batch */
    dibs_status status;
    dibs_error *error;
} waiter;

/* Returns true if the caller may lead a batch now. Otherwise it has queued the request. */
static bool try_lead(batcher *self, batch_request *request) {
    pthread_mutex_lock(&self->lock);
    const bool may_lead = self->running_count < self->options.max_concurrent_batches;
    if (may_lead) {
        self->running_count++;
    } else {
        push_request(self, request);
    }
    pthread_mutex_unlock(&self->lock);
    return may_lead;
}

static void wake_next_leader(batcher *self) {
    pthread_mutex_lock(&self->lock);
    waiter *const next_leader = (waiter *)pop_request(self);
    self->running_count -= next_leader == nullptr;
    pthread_mutex_unlock(&self->lock);
    if (next_leader != nullptr) {
        sem_post(&next_leader->wakeup);
    }
}

static void lead_batch(batcher *self, waiter *leader) {
    pthread_mutex_lock(&self->lock);
    fill_batch(self, &leader->request);
    pthread_mutex_unlock(&self->lock);

    dibs_error cause;
    const dibs_status status =
        self->options.handler(&leader->request, self->options.context, &cause);
    for (waiter *next = leader; next != nullptr;) {
        waiter *const finished = next;
        next = (waiter *)finished->request.next;
        finished->is_done = true;
        finished->status = status;
        if (status != DIBS_OK && finished->error != nullptr) {
            *finished->error = cause;
        }
        sem_post(&finished->wakeup);
    }
    wake_next_leader(self);
}

dibs_status batcher_submit(batcher *self, void *payload, dibs_error *error) {
    waiter caller = {.request.payload = payload, .error = error};
    sem_init(&caller.wakeup, 0, 0);
    if (!try_lead(self, &caller.request)) {
        while (sem_wait(&caller.wakeup) != 0) { /* a signal interrupted it */
        }
    }
    if (!caller.is_done) {
        lead_batch(self, &caller);
    }
    sem_destroy(&caller.wakeup);
    return caller.status;
}

/* Workers */

/* Returns nullptr once the batcher is stopping and its queue is empty. */
static batch_request *wait_for_batch(batcher *self) {
    pthread_mutex_lock(&self->lock);
    while (self->first == nullptr && !self->is_stopping) {
        pthread_cond_wait(&self->has_work, &self->lock);
    }
    batch_request *const batch = pop_request(self);
    if (batch != nullptr) {
        fill_batch(self, batch);
    }
    pthread_mutex_unlock(&self->lock);
    return batch;
}

static void *run_worker(void *argument) {
    batcher *const self = argument;
    for (const batch_request *batch = nullptr; (batch = wait_for_batch(self)) != nullptr;) {
        dibs_error error;
        self->options.handler(batch, self->options.context, &error);
    }
    return nullptr;
}

bool batcher_start_workers(batcher *self) {
    const size_t count = self->options.max_concurrent_batches;
    self->workers = calloc(count, sizeof *self->workers);
    while (self->workers != nullptr && self->worker_count < count &&
           start_background_thread(&self->workers[self->worker_count], run_worker, self)) {
        self->worker_count++;
    }
    return self->worker_count == count;
}

bool batcher_enqueue(batcher *self, batch_request *request) {
    pthread_mutex_lock(&self->lock);
    const bool has_capacity = self->queue_length < self->options.max_queue_length;
    if (has_capacity) {
        push_request(self, request);
    }
    pthread_mutex_unlock(&self->lock);
    pthread_cond_signal(&self->has_work);
    return has_capacity;
}

void batcher_stop_workers(batcher *self) {
    if (self->workers == nullptr) {
        return;
    }
    pthread_mutex_lock(&self->lock);
    self->is_stopping = true;
    pthread_cond_broadcast(&self->has_work);
    pthread_mutex_unlock(&self->lock);
    for (size_t i = 0; i < self->worker_count; i++) {
        pthread_join(self->workers[i], nullptr);
    }
    free(self->workers);
    self->workers = nullptr;
}
