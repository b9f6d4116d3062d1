/* Running one function on several threads. */
#ifndef BASE_THREADS_H
#define BASE_THREADS_H

#include <pthread.h>
#include <stddef.h>

typedef void (*parallel_task)(size_t index, void *context);

/* Calls task(i, context) for each i below `count`, on up to one thread a core, the caller's
 * included, and waits for all. Where no thread can be started the caller runs every task, so a task
 * must never wait for a later one to begin. */
void parallel_run(size_t count, parallel_task task, void *context);

/* Starts a thread that blocks all of the program's signals. */
bool start_background_thread(pthread_t *thread, void *(*function)(void *), void *argument);

#endif
