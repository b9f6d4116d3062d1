/* Suggestions: checks candidates in small rounds, and keeps the free ones. */
#include "base/error.h"
#include "checker/internal.h"
#include "names/candidates.h"

static constexpr size_t MAX_CANDIDATES_PER_ROUND = 16;
static constexpr size_t EXTRA_CANDIDATES_PER_ROUND = 3;
static constexpr int MAX_CONSECUTIVE_EMPTY_ROUNDS = 12;

typedef struct {
    dibs_checker *checker;
    candidate_stream candidates;
    dibs_text *suggestions;
    size_t requested_count, found_count;
    dibs_set *found_keys;
} suggestion_search;

static dibs_status add_unless_duplicate(suggestion_search *search, dibs_name name,
                                        dibs_error *error) {
    char key_buffer[NAME_BUFFER_SIZE];
    string_view key = {.data = key_buffer};
    if (rule_make_key(search->checker->rule, name, key_buffer, &key.size) != DIBS_OK) {
        return FAIL_NO_MEMORY(error);
    }
    if (dibs_set_contains(search->found_keys, key)) {
        return DIBS_OK;
    }
    dibs_text *const suggestion = &search->suggestions[search->found_count++];
    suggestion->size = name.size;
    memcpy(suggestion->data, name.data, name.size);
    suggestion->data[name.size] = '\0';
    return dibs_set_add(search->found_keys, key) == DIBS_OK ? DIBS_OK : FAIL_NO_MEMORY(error);
}

static dibs_status run_round(suggestion_search *search, dibs_error *error) {
    char buffers[MAX_CANDIDATES_PER_ROUND][DIBS_NAME_MAX];
    dibs_name names[MAX_CANDIDATES_PER_ROUND];
    dibs_answer answers[MAX_CANDIDATES_PER_ROUND];
    const size_t previous_count = search->found_count;
    const size_t missing_count = search->requested_count - previous_count;
    const size_t count =
        size_min(missing_count + EXTRA_CANDIDATES_PER_ROUND, MAX_CANDIDATES_PER_ROUND);
    for (size_t i = 0; i < count; i++) {
        names[i] = (dibs_name){buffers[i], candidates_write_next(&search->candidates, buffers[i])};
    }
    dibs_status status = dibs_check_many(search->checker, names, count, answers, error);
    for (size_t i = 0; i < count && status == DIBS_OK; i++) {
        if (answers[i].verdict == DIBS_FREE && search->found_count < search->requested_count) {
            status = add_unless_duplicate(search, names[i], error);
        }
    }
    if (4 * (search->found_count - previous_count) < count) {
        candidates_add_digit(&search->candidates);
    }
    return status;
}

dibs_status dibs_suggest(dibs_checker *checker, dibs_name name, dibs_text *suggestions,
                         size_t count, size_t *found, dibs_error *error) {
    *found = 0;
    suggestion_search search = {
        .checker = checker, .suggestions = suggestions, .requested_count = count};
    /* A fixed seed would offer everyone the same names, until all of them were taken. */
    const uint64_t seed = (uint64_t)clock_get_ns();
    if (candidates_start(&search.candidates, checker->rule, name, seed) != DIBS_OK) {
        return FAIL_NO_MEMORY(error);
    }
    /* A variant of a reserved name, such as iam-support, can be claimed but is never suggested. */
    bool is_reserved = false;
    dibs_status status =
        checker_match_reserved(checker, index_get_staleness_cutoff(checker->index),
                               candidates_get_origin(&search.candidates), &is_reserved, error);
    if (status != DIBS_OK || is_reserved || search.candidates.stem.size == 0) {
        return status;
    }
    if (dibs_set_create(&search.found_keys, &(dibs_set_options){.seed = seed}) != DIBS_OK) {
        return FAIL_NO_MEMORY(error);
    }
    for (int empty_rounds = 0; status == DIBS_OK && search.found_count < count &&
                               empty_rounds < MAX_CONSECUTIVE_EMPTY_ROUNDS;) {
        const size_t previous_count = search.found_count;
        status = run_round(&search, error);
        empty_rounds = search.found_count == previous_count ? empty_rounds + 1 : 0;
    }
    dibs_set_free(search.found_keys);
    *found = status == DIBS_OK ? search.found_count : 0;
    return status;
}
