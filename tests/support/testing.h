/* cmocka, and what most tests need beside it. */
#ifndef SUPPORT_TESTING_H
#define SUPPORT_TESTING_H

#include <dibs/common.h>

#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "base/compiler.h"
#include "base/string_view.h"

#define assert_ok(status) assert_int_equal(status, DIBS_OK)

typedef struct {
    char text[PATH_MAX];
} scratch_path;

/* A path in a folder that is removed when the test program ends. */
scratch_path scratch(const char *name);

/* Removes every file of that folder. */
void scratch_clear(void);

void write_whole_file(const char *path, const void *data, size_t size);

/* The caller frees the buffer. A NUL follows its bytes. */
buffer read_whole_file(const char *path);

void assert_contains(const char *text, const char *part);

#endif
