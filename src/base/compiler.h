/* Hints to the compiler. */
#ifndef BASE_COMPILER_H
#define BASE_COMPILER_H

#include <stddef.h>

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum {
    CACHE_LINE = 64
};

/* Without the empty statement, GCC takes a function that only prefetches for one with no effect,
 * and drops calls to it. */
static ALWAYS_INLINE void prefetch(const void *address) {
    __builtin_prefetch(address);
    __asm__ volatile("");
}

static ALWAYS_INLINE void prefetch_lines(const void *start, size_t size) {
    for (size_t at = 0; at < size; at += CACHE_LINE) {
        prefetch((const char *)start + at);
    }
}

/* A choice that cannot be predicted. With both values in registers, compilers do not branch. */
static ALWAYS_INLINE const char *select_unpredictable(bool first, const char *one,
                                                      const char *other) {
    __asm__("" : "+r"(one), "+r"(other));
    return first ? one : other;
}

#endif
