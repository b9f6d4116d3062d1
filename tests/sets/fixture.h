/* Helpers that create and inspect sets, for the tests of this directory. */
#ifndef TESTS_SETS_FIXTURE_H
#define TESTS_SETS_FIXTURE_H

#include "base/random.h"
#include "sets/samples.h"
#include "support/testing.h"

typedef enum : uint8_t {
    FILTER,
    EXACT
} set_accuracy;

/* These enumerate the kinds of one accuracy, so that a new set type is tested without a change. */
size_t count_kinds(set_accuracy accuracy);
dibs_set_kind get_kind(set_accuracy accuracy, size_t index);

dibs_set *make_set(dibs_set_options options);
dibs_set *make_filled_set(dibs_set_options options, const name_list *list);
dibs_set_info get_info(const dibs_set *set);

/* Counts with dibs_set_contains_many(), and checks a sample against dibs_set_contains(). */
size_t count_found(const dibs_set *set, const dibs_name *names, size_t count);

/* Returns the contents of the set's file, which the caller frees. */
buffer serialize_set(const dibs_set *set);

void assert_same_file(const dibs_set *actual, const dibs_set *expected);

#endif
