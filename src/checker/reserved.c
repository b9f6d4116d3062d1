/* The reserved list: the matcher that checks and writes use, and the functions that edit the list.
 *
 * The index counts changes to the list in each view's `reserved_version`. The first reader whose
 * view has a higher version than the cache loads the list, and concurrent readers share that load.
 *
 * 1. The matcher of version N was read from the store after a view of version N was validated, so
 *    it has every change that a view of version N or lower must reflect.
 * 2. The matcher is stored before its version, and a reader loads them in the opposite order. Only
 *    readers with a view of version N or lower can therefore obtain the matcher of version N.
 * 3. Those views are retired by the time that the matcher is replaced. It is freed after them, so a
 *    reader's hazard pointer on its view protects the matcher too. */
#include <stdlib.h>

#include "base/error.h"
#include "checker/internal.h"

static dibs_status append_pattern(string_view pattern, void *patterns) {
    return string_list_add(patterns, pattern, nullptr);
}

dibs_status checker_read_patterns(store *source, string_list *patterns, dibs_error *error) {
    const store_visitors visitors = {.reserved = append_pattern, .context = patterns};
    const dibs_status status = store_scan(source, &(store_snapshot){}, &visitors, error);
    return status == DIBS_NO_MEMORY ? FAIL_NO_MEMORY(error) : status;
}

/* The matcher */

typedef struct {
    hazard_object hazard;
    reserved_matcher *matcher;
} retired_matcher;

static void destroy_retired_matcher(hazard_object *object) {
    reserved_free(((retired_matcher *)object)->matcher);
    free(object);
}

/* Takes ownership of `matcher`, even on failure. */
static dibs_status publish_matcher(dibs_checker *checker, reserved_matcher *matcher,
                                   uint64_t version, dibs_error *error) {
    retired_matcher *retired = nullptr;
    if (checker->reserved.matcher != nullptr) {
        retired = malloc(sizeof *retired);
        if (retired == nullptr) {
            reserved_free(matcher);
            return FAIL_NO_MEMORY(error);
        }
        *retired = (retired_matcher){.hazard.destroy = destroy_retired_matcher,
                                     .matcher = checker->reserved.matcher};
    }
    checker->reserved.matcher = matcher;
    checker->reserved.version = version;
    if (retired != nullptr) {
        index_retire_object(checker->index, &retired->hazard);
    }
    return DIBS_OK;
}

/* One batch runs at a time. Each payload is the version that its caller needs. */
dibs_status checker_handle_reserved_loads(const batch_request *requests, void *context,
                                          dibs_error *error) {
    dibs_checker *const checker = context;
    uint64_t version = 0;
    for (; requests != nullptr; requests = requests->next) {
        version = size_max(version, *(const uint64_t *)requests->payload);
    }
    if (version <= checker->reserved.version) {
        return DIBS_OK;
    }
    string_list patterns = {};
    reserved_matcher *matcher = nullptr;
    dibs_status status = checker_read_patterns(checker->store, &patterns, error);
    if (status == DIBS_OK) {
        status = reserved_create(&matcher, checker->rule, string_list_get_items(&patterns),
                                 string_list_count(&patterns), error);
    }
    string_list_free(&patterns);
    return status == DIBS_OK ? publish_matcher(checker, matcher, version, error) : status;
}

static dibs_status load_matcher(dibs_checker *checker, const index_view *view, dibs_error *error) {
    uint64_t version = view->reserved_version;
    return checker_has_matcher_for(checker, view)
               ? DIBS_OK
               : batcher_submit(&checker->reserved.loads, &version, error);
}

/* Lets checks under `max_stale_ms` stay in memory. After a failure, the next check retries. */
void checker_preload_reserved(const index_view *view, void *context) {
    load_matcher(context, view, nullptr);
}

dibs_status checker_acquire_view(dibs_checker *checker, int64_t cutoff_ns, const index_view **view,
                                 dibs_error *error) {
    dibs_status status = index_acquire_view(checker->index, cutoff_ns, view, error);
    if (status == DIBS_OK) {
        status = load_matcher(checker, *view, error);
        if (status != DIBS_OK) {
            index_release_view();
        }
    }
    return status;
}

dibs_status checker_match_reserved(dibs_checker *checker, int64_t cutoff_ns, string_view key,
                                   bool *is_reserved, dibs_error *error) {
    const index_view *view = nullptr;
    RETURN_IF_ERROR(checker_acquire_view(checker, cutoff_ns, &view, error));
    const dibs_status status = rule_match_reserved(checker->reserved.matcher, key, is_reserved);
    index_release_view();
    return status == DIBS_OK ? DIBS_OK : FAIL_NO_MEMORY(error);
}

/* Editing. The store keeps patterns as spelled; those with the same form are one reservation. */

/* Adds the form of `pattern` to `forms`, and sets `is_new` if it was not there. */
static dibs_status add_form(const name_rule *rule, dibs_set *forms, string_view pattern,
                            bool *is_new, dibs_error *error) {
    char form_buffer[NAME_BUFFER_SIZE];
    string_view form = {.data = form_buffer};
    RETURN_IF_ERROR(reserved_make_form(rule, pattern, form_buffer, &form.size, error));
    *is_new = !dibs_set_contains(forms, form);
    return dibs_set_add(forms, form) == DIBS_OK ? DIBS_OK : FAIL_NO_MEMORY(error);
}

dibs_status dibs_reserve(dibs_checker *checker, const dibs_name *patterns, size_t count,
                         dibs_error *error) {
    dibs_set *forms = nullptr;
    string_view *const added = calloc(count + 1, sizeof *added);
    if (added == nullptr || dibs_set_create(&forms, nullptr) != DIBS_OK) {
        free(added);
        return FAIL_NO_MEMORY(error);
    }
    string_list stored = {};
    dibs_status status = checker_read_patterns(checker->store, &stored, error);
    const string_view *const stored_patterns = string_list_get_items(&stored);
    bool is_new = false;
    for (size_t i = 0; i < string_list_count(&stored) && status == DIBS_OK; i++) {
        status = add_form(checker->rule, forms, stored_patterns[i], &is_new, error);
    }
    reserved_list_change change = {.added = added};
    for (size_t i = 0; i < count && status == DIBS_OK; i++) {
        status = add_form(checker->rule, forms, patterns[i], &is_new, error);
        if (is_new) {
            added[change.added_count++] = patterns[i];
        }
    }
    if (status == DIBS_OK) {
        status = store_reserve(checker->store, &change, error);
    }
    string_list_free(&stored);
    dibs_set_free(forms);
    free(added);
    return status;
}

/* Removes every spelling: two processes that reserve concurrently can each have stored one. */
dibs_status dibs_unreserve(dibs_checker *checker, dibs_name pattern, dibs_error *error) {
    char form_buffer[NAME_BUFFER_SIZE];
    string_view form = {.data = form_buffer};
    string_list stored = {};
    dibs_status status = reserved_make_form(checker->rule, pattern, form_buffer, &form.size, error);
    if (status == DIBS_OK) {
        status = checker_read_patterns(checker->store, &stored, error);
    }
    const string_view *const stored_patterns = string_list_get_items(&stored);
    bool is_found = false;
    for (size_t i = 0; i < string_list_count(&stored) && status == DIBS_OK; i++) {
        char stored_buffer[NAME_BUFFER_SIZE];
        string_view stored_form = {.data = stored_buffer};
        status = reserved_make_form(checker->rule, stored_patterns[i], stored_buffer,
                                    &stored_form.size, error);
        if (status == DIBS_OK && string_equals(stored_form, form)) {
            is_found = true;
            const reserved_list_change change = {.removed = &stored_patterns[i],
                                                 .removed_count = 1};
            status = store_reserve(checker->store, &change, error);
        }
    }
    string_list_free(&stored);
    if (status == DIBS_OK && !is_found) {
        return FAIL(error, DIBS_NOT_FOUND, "%.*s is not on the reserved list", (int)pattern.size,
                    pattern.data);
    }
    return status;
}

/* The scan ends before the first visit, so that a slow visitor holds no snapshot open. */
dibs_status dibs_each_reserved(dibs_checker *checker, dibs_set_visitor visit, void *context,
                               dibs_error *error) {
    string_list stored = {};
    const dibs_status status = checker_read_patterns(checker->store, &stored, error);
    const string_view *const patterns = string_list_get_items(&stored);
    bool should_continue = status == DIBS_OK;
    for (size_t i = 0; i < string_list_count(&stored) && should_continue; i++) {
        should_continue = visit(patterns[i], context);
    }
    string_list_free(&stored);
    return status;
}
