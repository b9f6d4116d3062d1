/* What libdibs and libdibs-sets share: names, statuses and errors.
 *
 * A function that can fail returns a dibs_status, which is DIBS_OK on success, and delivers its
 * results through out-parameters. Neither library prints, exits, or keeps a pointer that it was
 * passed.
 *
 * A struct that ends in `spare` can gain fields in later releases without changing its size. Zero-
 * initialize it, as designated initializers do. A function returns DIBS_UNSUPPORTED if `spare` is
 * not zero, so a library never ignores an option that is newer than itself. */
#ifndef DIBS_COMMON_H
#define DIBS_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DIBS_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* Borrowed bytes, with no terminator. `data` may be NULL when `size` is 0. */
typedef struct {
    const char *data;
    size_t size;
} dibs_name;

/* The numbers never change. */
typedef enum {
    DIBS_OK = 0,
    DIBS_NO_MEMORY = 1,
    DIBS_BAD_ARGUMENT = 2,
    DIBS_UNSUPPORTED = 3,      /* this set, store, build or release cannot do it */
    DIBS_FULL = 4,             /* a set or a store can take no more */
    DIBS_NOT_FOUND = 5,        /* no such name, file or store */
    DIBS_EXISTS = 6,           /* it is there already */
    DIBS_IO_ERROR = 7,         /* the system failed a read or a write */
    DIBS_CORRUPT = 8,          /* a file or a store is truncated or damaged */
    DIBS_FOREIGN = 9,          /* not written by dibs, or replaced while open */
    DIBS_NEWER_FORMAT = 10,    /* a later release wrote it */
    DIBS_BAD_INPUT = 11,       /* a list of names cannot be read as one */
    DIBS_CONFLICT = 12,        /* two owners share a name */
    DIBS_UNAVAILABLE = 13,     /* the store did not answer in time; nothing was written */
    DIBS_OUTCOME_UNKNOWN = 14, /* a write may have committed; repeat it to find out */
} dibs_status;

/* The cause and the location of a failure. Every `dibs_error *` parameter may be NULL, and is
 * written only on failure. The message can quote a user's bytes: escape it for wherever it is
 * shown. */
typedef struct {
    char message[1024];
} dibs_error;

/* Returns a short description of `status`. The string is static. */
DIBS_API const char *dibs_status_text(dibs_status status);

/* Returns the version of the running library, such as "1.2.3". The string is static. */
DIBS_API const char *dibs_version(void);

#ifdef __cplusplus
}
#endif

#endif
