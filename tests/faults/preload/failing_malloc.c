/* Under LD_PRELOAD, fails one allocation of a whole program, whichever library asks for it: the one
 * after $FAIL_ALLOCATION_AFTER others. It then creates the file $ALLOCATION_FAILED. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_long countdown = -1;

__attribute__((constructor)) static void start_counting(void) {
    const char *const success_count = getenv("FAIL_ALLOCATION_AFTER");
    countdown = success_count == nullptr ? -1 : strtol(success_count, nullptr, 10);
}

static bool must_fail(void) {
    if (countdown-- != 0) {
        return false;
    }
    const char *const marker_path = getenv("ALLOCATION_FAILED");
    if (marker_path != nullptr) {
        close(creat(marker_path, 0600));
    }
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parameter lists */
#define REPLACE(name, parameters, arguments)                                                       \
    void *real_##name parameters __asm__("__libc_" #name);                                         \
    __attribute__((visibility("default"))) void *failing_##name parameters __asm__(#name);         \
    void *failing_##name parameters {                                                              \
        return must_fail() ? nullptr : real_##name arguments;                                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

REPLACE(malloc, (size_t size), (size))
REPLACE(calloc, (size_t count, size_t size), (count, size))
REPLACE(realloc, (void *old, size_t size), (old, size))
