/* Clocks for deadlines and timing. Expiry uses the store's clock instead. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

enum {
    NS_PER_MS = 1000000,
    NS_PER_SECOND = 1000000000
};

static inline int64_t clock_read(clockid_t which) {
    struct timespec now;
    clock_gettime(which, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* Nanoseconds since some fixed moment. It is monotonic. */
static inline int64_t clock_get_ns(void) {
    return clock_read(CLOCK_MONOTONIC);
}

/* Nanoseconds since 1970. It can jump either way. */
static inline int64_t clock_get_wall_ns(void) {
    return clock_read(CLOCK_REALTIME);
}

static inline struct timespec clock_make_timespec(int64_t ns) {
    return (struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND};
}

/* A signal can interrupt it. */
static inline void clock_sleep(int64_t ns) {
    const struct timespec pause = clock_make_timespec(ns);
    nanosleep(&pause, nullptr);
}

#endif
