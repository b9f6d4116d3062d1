/* Libraries that are loaded on first use. The database clients and the HTTP server each bring in a
 * TLS stack, and loading those at start would take longer than all the rest of `dibs check NAME`.
 *
 *     #define LIBPQ_FUNCTIONS(X) X(PQconnectdb) X(PQfinish)
 *     DECLARE_LIBRARY(libpq, LIBPQ_FUNCTIONS);               in a header
 *     DEFINE_LIBRARY(libpq, LIBPQ_FUNCTIONS, LIBPQ_SONAME)   in one C file
 *
 * Once libpq_load(error) has succeeded, libpq.PQfinish(...) can be called, fully typed. */
#ifndef BASE_LIBRARY_H
#define BASE_LIBRARY_H

#include <dibs/common.h>

#include "base/compiler.h"

/* Fills `functions`, an array of one pointer for each name, unless it is filled. Thread-safe. The
 * library stays loaded. Returns DIBS_UNSUPPORTED if it, or a function, is missing. */
dibs_status library_load(const char *soname, const char *const *names, size_t count,
                         void *functions, dibs_error *error);

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are identifiers */
#define LIBRARY_POINTER(function) typeof(function) *function;
#define LIBRARY_NAME(function) #function,

#define DECLARE_LIBRARY(library, FUNCTIONS)                                                        \
    dibs_status library##_load(dibs_error *error);                                                 \
    extern struct library##_functions {                                                            \
        FUNCTIONS(LIBRARY_POINTER)                                                                 \
    } library

#define DEFINE_LIBRARY(library, FUNCTIONS, soname)                                                 \
    struct library##_functions library;                                                            \
    dibs_status library##_load(dibs_error *error) {                                                \
        static const char *const names[] = {FUNCTIONS(LIBRARY_NAME)};                              \
        return library_load(soname, names, COUNT_OF(names), &library, error);                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
