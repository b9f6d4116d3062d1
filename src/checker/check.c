/* The check path: the rule, then the index, then the store.
 *
 * The in-memory step assigns each name the answer that holds unless the store has its key, and sets
 * `asked_store` on the answers that still need a lookup in the store. */
#include <stdlib.h>

#include "base/error.h"
#include "checker/internal.h"
#include "names/rule.h"

static constexpr size_t NAMES_PER_CHUNK = 256;

/* Lookups in the index */

/* `presence` depends on a cache miss. Indexing a table by it, instead of branching, lets the
 * processor start on the next name. Each field is stored separately: a struct copy would stall. */
static ALWAYS_INLINE void set_answer(dibs_answer *answer, key_presence presence,
                                     name_analysis analysis) {
    static constexpr uint8_t VERDICTS[2][2][2] = {
        /* [is_taken][is_invalid][is_reserved] */
        {{DIBS_FREE, DIBS_RESERVED}, {DIBS_INVALID, DIBS_INVALID}},
        {{DIBS_TAKEN, DIBS_TAKEN}, {DIBS_TAKEN, DIBS_TAKEN}},
    };
    const unsigned is_taken = presence == KEY_TAKEN;
    answer->verdict = VERDICTS[is_taken][analysis.reason != DIBS_NO_REASON][analysis.reserved];
    answer->reason = analysis.reason & (is_taken - 1);
    answer->asked_store = presence == KEY_UNKNOWN;
    answer->changed = false;
}

/* As checker_acquire_view() for a check, but returns nullptr instead of reading the store. */
static ALWAYS_INLINE const index_view *try_acquire_view(const dibs_checker *checker) {
    const index_view *const view = index_try_acquire_view(checker->index);
    if (UNLIKELY(view != nullptr && !checker_has_matcher_for(checker, view))) {
        index_release_view();
        return nullptr;
    }
    return view;
}

/* Releases `view`. `key` can point into `key_buffer`. */
static ALWAYS_INLINE dibs_status lookup_in_index(const dibs_checker *checker,
                                                 const index_view *view, dibs_name name,
                                                 char key_buffer[static NAME_BUFFER_SIZE],
                                                 string_view *key, dibs_answer *answer) {
    const generation *const current = view->generation;
    /* Most names equal their key. This early, the prefetch overlaps the previous call's miss. */
    if (LIKELY(current != nullptr && name.size <= DIBS_NAME_MAX)) {
        dibs_set_prefetch(current->base, name);
    }
    name_analysis analysis;
    const dibs_status status = rule_analyze_name(checker->rule, checker->reserved.matcher, name,
                                                 key_buffer, key, &analysis);
    if (LIKELY(status == DIBS_OK)) {
        const key_presence presence =
            LIKELY(current != nullptr)
                ? generation_get_presence(current, *key, dibs_set_contains(current->base, *key))
                : KEY_UNKNOWN;
        set_answer(answer, presence, analysis);
    }
    index_release_view();
    return status;
}

/* If `view` is nullptr, every key needs the store, and no name is matched as reserved. */
static dibs_status lookup_many_in_index(const dibs_checker *checker, const index_view *view,
                                        const dibs_name *names, size_t count, char *key_buffer,
                                        string_view *keys, dibs_answer *answers,
                                        dibs_error *error) {
    const reserved_matcher *const matcher = view == nullptr ? nullptr : checker->reserved.matcher;
    const generation *const current = view == nullptr ? nullptr : view->generation;
    name_analysis analyses[NAMES_PER_CHUNK];
    if (rule_analyze_names(checker->rule, matcher, names, count, key_buffer, keys, analyses) !=
        DIBS_OK) {
        return FAIL_NO_MEMORY(error);
    }
    if (current == nullptr) {
        for (size_t i = 0; i < count; i++) {
            set_answer(&answers[i], keys[i].size == 0 ? KEY_ABSENT : KEY_UNKNOWN, analyses[i]);
        }
        return DIBS_OK;
    }
    bool is_in_base[NAMES_PER_CHUNK];
    dibs_set_contains_many(current->base, keys, count, is_in_base);
    for (size_t i = 0; i < count; i++) {
        const key_presence presence = generation_get_presence(current, keys[i], is_in_base[i]);
        set_answer(&answers[i], presence, analyses[i]);
    }
    return DIBS_OK;
}

/* Lookups in the store */

typedef struct {
    const string_view *keys;
    size_t count;
    bool *is_live;
} store_lookup;

dibs_status checker_handle_lookups(const batch_request *requests, void *context,
                                   dibs_error *error) {
    const dibs_checker *const checker = context;
    size_t key_count = 0;
    for (const batch_request *request = requests; request != nullptr; request = request->next) {
        key_count += ((const store_lookup *)request->payload)->count;
    }
    string_view *const keys = calloc(key_count + 1, sizeof *keys + sizeof(bool));
    if (keys == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    string_view *keys_end = keys;
    for (const batch_request *request = requests; request != nullptr; request = request->next) {
        const store_lookup *const lookup = request->payload;
        keys_end = mempcpy(keys_end, lookup->keys, lookup->count * sizeof *keys);
    }
    bool *is_live = (bool *)keys_end;
    const dibs_status status = store_check_live(checker->store, keys, key_count, is_live, error);
    for (const batch_request *request = requests; request != nullptr; request = request->next) {
        const store_lookup *const lookup = request->payload;
        memcpy(lookup->is_live, is_live, lookup->count * sizeof *is_live);
        is_live += lookup->count;
    }
    free(keys);
    return status;
}

/* Completes the answers that have `asked_store` set. */
static NEVER_INLINE dibs_status lookup_in_store(dibs_checker *checker, const string_view *keys,
                                                size_t count, dibs_answer *answers,
                                                dibs_error *error) {
    uint16_t unknown_indexes[NAMES_PER_CHUNK];
    size_t unknown_count = 0;
    for (size_t i = 0; i < count; i++) {
        unknown_indexes[unknown_count] = (uint16_t)i;
        unknown_count += answers[i].asked_store;
    }
    if (unknown_count == 0) {
        return DIBS_OK;
    }
    string_view unknown_keys[NAMES_PER_CHUNK];
    for (size_t i = 0; i < unknown_count; i++) {
        unknown_keys[i] = keys[unknown_indexes[i]];
    }
    bool is_live[NAMES_PER_CHUNK];
    store_lookup lookup = {unknown_keys, unknown_count, is_live};
    const dibs_status status =
        store_has_capability(checker->store, STORE_LOCAL_READS)
            ? store_check_live(checker->store, unknown_keys, unknown_count, is_live, error)
            : batcher_submit(&checker->lookups, &lookup, error);
    for (size_t i = 0; status == DIBS_OK && i < unknown_count; i++) {
        if (is_live[i]) {
            answers[unknown_indexes[i]] = (dibs_answer){.verdict = DIBS_TAKEN, .asked_store = true};
        }
    }
    return status;
}

/* Checks */

static dibs_status mark_reserved(dibs_checker *checker, int64_t cutoff_ns, const string_view *keys,
                                 size_t count, dibs_answer *answers, dibs_error *error) {
    dibs_status status = DIBS_OK;
    for (size_t i = 0; status == DIBS_OK && i < count; i++) {
        bool is_reserved = false;
        if (answers[i].verdict == DIBS_FREE) {
            status = checker_match_reserved(checker, cutoff_ns, keys[i], &is_reserved, error);
        }
        if (is_reserved) {
            answers[i].verdict = DIBS_RESERVED;
        }
    }
    return status;
}

/* Without an index the reserved list is matched last, so that taken names never load it. */
static dibs_status check_chunk(dibs_checker *checker, int64_t cutoff_ns, const dibs_name *names,
                               size_t count, dibs_answer *answers, dibs_error *error) {
    const bool has_index = checker->index->options.index != DIBS_INDEX_NONE;
    const index_view *view = nullptr;
    RETURN_IF_ERROR(has_index ? checker_acquire_view(checker, cutoff_ns, &view, error) : DIBS_OK);
    char key_buffer[NAMES_PER_CHUNK * NAME_BUFFER_SIZE];
    string_view keys[NAMES_PER_CHUNK];
    dibs_status status =
        lookup_many_in_index(checker, view, names, count, key_buffer, keys, answers, error);
    if (has_index) {
        index_release_view();
    }
    if (status == DIBS_OK) {
        status = lookup_in_store(checker, keys, count, answers, error);
    }
    if (status == DIBS_OK && !has_index) {
        status = mark_reserved(checker, cutoff_ns, keys, count, answers, error);
    }
    return status;
}

/* The chunks have the same cutoff, so one poll serves all of them. */
dibs_status dibs_check_many(dibs_checker *checker, const dibs_name *names, size_t count,
                            dibs_answer *answers, dibs_error *error) {
    const int64_t cutoff_ns = index_get_staleness_cutoff(checker->index);
    for (size_t start = 0; start < count; start += NAMES_PER_CHUNK) {
        const size_t chunk_size = size_min(count - start, NAMES_PER_CHUNK);
        const dibs_status status =
            check_chunk(checker, cutoff_ns, &names[start], chunk_size, &answers[start], error);
        if (status != DIBS_OK) {
            memset(answers, 0, count * sizeof *answers);
            return status;
        }
    }
    return DIBS_OK;
}

dibs_status dibs_check(dibs_checker *checker, dibs_name name, dibs_answer *answer,
                       dibs_error *error) {
    const index_view *const view = try_acquire_view(checker);
    if (UNLIKELY(view == nullptr)) {
        return dibs_check_many(checker, (dibs_name[]){name}, 1, answer, error);
    }
    char key_buffer[NAME_BUFFER_SIZE];
    string_view key;
    dibs_status status = lookup_in_index(checker, view, name, key_buffer, &key, answer);
    if (UNLIKELY(status != DIBS_OK)) {
        status = FAIL_NO_MEMORY(error);
    } else if (UNLIKELY(answer->asked_store)) {
        status = lookup_in_store(checker, &key, 1, answer, error);
    }
    if (UNLIKELY(status != DIBS_OK)) {
        *answer = (dibs_answer){};
    }
    return status;
}

dibs_answer checker_check_in_memory(dibs_checker *checker, dibs_name name) {
    const index_view *view = hazard_register_thread() ? try_acquire_view(checker) : nullptr;
    if (view == nullptr &&
        (!store_has_capability(checker->store, STORE_LOCAL_READS) ||
         checker_acquire_view(checker, clock_get_ns(), &view, nullptr) != DIBS_OK)) {
        return (dibs_answer){};
    }
    char key_buffer[NAME_BUFFER_SIZE];
    string_view key;
    dibs_answer answer;
    if (lookup_in_index(checker, view, name, key_buffer, &key, &answer) != DIBS_OK ||
        answer.asked_store) {
        return (dibs_answer){};
    }
    return answer;
}
