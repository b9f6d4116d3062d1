#include "base/threads.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/bytes.h"
#include "base/machine.h"

static constexpr size_t MAX_THREADS = 256;

typedef struct {
    parallel_task task;
    void *context;
    size_t count;
    atomic_size_t next;
} task_queue;

static void *run_tasks(void *argument) {
    task_queue *const queue = argument;
    for (size_t index = queue->next++; index < queue->count; index = queue->next++) {
        queue->task(index, queue->context);
    }
    return nullptr;
}

void parallel_run(size_t count, parallel_task task, void *context) {
    task_queue queue = {.task = task, .context = context, .count = count};
    const size_t thread_count = size_min(size_min(count, machine_get_core_count()), MAX_THREADS);
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    while (started + 1 < thread_count &&
           pthread_create(&threads[started], nullptr, run_tasks, &queue) == 0) {
        started++;
    }
    run_tasks(&queue);
    for (size_t i = 0; i < started; i++) {
        pthread_join(threads[i], nullptr);
    }
}

bool start_background_thread(pthread_t *thread, void *(*function)(void *), void *argument) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool started = pthread_create(thread, nullptr, function, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return started;
}
