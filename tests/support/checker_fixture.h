/* Stores and lists in the scratch directory, and checkers on them. Every failure fails the test. */
#ifndef SUPPORT_CHECKER_FIXTURE_H
#define SUPPORT_CHECKER_FIXTURE_H

#include <dibs/dibs.h>

#include "support/testing.h"

#define FOR_EACH_INDEX(index)                                                                      \
    for (dibs_index index = DIBS_INDEX_AUTO; dibs_index_text(index) != nullptr; (index)++)

/* The indexes that are backed by a set. */
#define FOR_EACH_SET_INDEX(index)                                                                  \
    for (dibs_index index = DIBS_INDEX_LINEAR; dibs_index_text(index) != nullptr; (index)++)

typedef struct {
    char text[32];
} numbered_name;

/* Returns "memberNUMBER". */
numbered_name make_numbered_name(size_t number);

/* The paths of "store", which is the store of every function that does not take one. */
scratch_path get_store_path();
scratch_path get_index_path(dibs_index index);

/* Clears the scratch directory, and creates a store with the first `count` names claimed. */
void reset_store(size_t count);

dibs_checker *open_named_checker(const char *store_name, dibs_index index);
dibs_checker *open_checker_with_index(dibs_index index);

/* Write `count` numbered names from `first`: through a checker, or as a bulk load. */
void write_numbered_names(dibs_action action, size_t first, size_t count);
void load_numbered_names(size_t first, size_t count);

dibs_answer check_name(dibs_checker *checker, const char *name);

/* Checks the numbered names in one batch, and a sample of them one at a time. */
void assert_verdicts(dibs_checker *checker, size_t first, size_t count, dibs_verdict verdict);

dibs_stats get_index_stats(dibs_checker *checker);

/* Waits until the checker has an index whose base holds at least `key_count` keys. */
void wait_for_base(dibs_checker *checker, uint64_t key_count);

/* Importing */

typedef struct {
    dibs_status status;
    dibs_import_report report;
    dibs_error error;
    /* One line each, as "Bob/1@list:2 bob/2@list:3": the kept claimant, then the dropped one. */
    char conflicts[1024];
} import_outcome;

/* A cmocka setup that empties the scratch directory. */
int clear_scratch_directory(void **state);

#define SCRATCH_TEST(name) cmocka_unit_test_setup(name, clear_scratch_directory)

void write_list(const char *file, const char *text);

/* Writes a list of user0, user1 and so on, in a shuffled order. */
void write_numbered_list(const char *file, size_t count);

/* Imports `files`, which ends in nullptr. Records the conflicts unless `options.context` is set,
 * and asserts that the counts of a successful import add up. */
import_outcome import_files(const char *store_name, const char *const *files,
                            dibs_import_options options);

/* Imports one file into "store". */
import_outcome import_file(const char *file, dibs_import_options options);

/* Imports a text, as the file "list", into "store". */
import_outcome import_text(const char *text, dibs_import_options options);

/* `expected` is the record of `name` in "store", as "SPELLING/OWNER" or "absent". */
void assert_stored_record(const char *name, const char *expected);

uint64_t count_claimed(const char *store_name);

/* Returns the number of files in the scratch directory. */
size_t count_scratch_files();

#endif
