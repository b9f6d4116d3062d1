#include "index/index.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/threads.h"
#include "index/builder.h"
#include "index/file.h"

static constexpr int64_t NEVER_VALIDATED = INT64_MIN;
/* A reader's poll applies at most this many changes, and leaves more to the maintenance thread. */
static constexpr size_t MAX_CHANGES_PER_POLL = 2048;
/* An idle index polls a server this often, so that its cursor is not pruned from the log. */
static constexpr size_t IDLE_POLL_INTERVAL_MS = 10000;
static constexpr size_t MIN_BACKOFF_MS = 10;
static constexpr size_t MAX_BACKOFF_MS = 5000;
/* Saving costs about as much as replaying one change per this many keys. */
static constexpr size_t KEYS_PER_UNSAVED_CHANGE = 256;
static constexpr size_t MIN_CHANGES_TO_SAVE = 1024;

/* Scheduling maintenance. The caller holds the lock. */

static void *run_maintenance(void *argument);

static bool needs_rebuild(const key_index *index) {
    const generation *const current = index->view->generation;
    return index->options.index != DIBS_INDEX_NONE &&
           (current == nullptr || generation_needs_rebuild(current));
}

static bool has_pending_cleanup(const key_index *index) {
    return index->retired != nullptr || index->lagging != nullptr;
}

static bool needs_background_polls(const key_index *index) {
    return index->options.index != DIBS_INDEX_NONE &&
           !store_has_capability(index->store, STORE_LOCAL_READS);
}

static void schedule_maintenance(key_index *index) {
    if (has_pending_cleanup(index) || needs_rebuild(index) ||
        (needs_background_polls(index) && !index->has_maintenance_thread)) {
        index->has_maintenance_thread =
            index->has_maintenance_thread ||
            start_background_thread(&index->maintenance_thread, run_maintenance, index);
        pthread_cond_signal(&index->has_work);
    }
}

/* Publishing views. The caller holds the lock. */

static void destroy_view(hazard_object *object) {
    index_view *const view = (index_view *)object;
    if (view->owns_generation) {
        generation_free(view->generation);
    }
    free(view);
}

static dibs_status allocate_spare_view(key_index *index, dibs_error *error) {
    if (index->spare_view == nullptr) {
        index->spare_view = malloc(sizeof *index->spare_view);
    }
    return index->spare_view == nullptr ? FAIL_NO_MEMORY(error) : DIBS_OK;
}

static void publish_spare_view(key_index *index, generation *next, uint64_t reserved_version) {
    *index->spare_view = (index_view){
        .hazard.destroy = destroy_view,
        .validated_at_ns = NEVER_VALIDATED,
        .generation = next,
        .reserved_version = reserved_version,
        .owns_generation = true,
    };
    index->view = index->spare_view;
    index->spare_view = nullptr;
}

static void push_retired(key_index *index, hazard_object *object) {
    object->next_retired = index->retired;
    index->retired = object;
}

/* Needs a spare view. If it publishes that, the view is not validated until the next poll ends. */
static void update_view(key_index *index, generation *next, bool has_reserved_changed) {
    index_view *const view = index->view;
    const uint64_t reserved_version = view->reserved_version + has_reserved_changed;
    if (next == view->generation && view->validated_at_ns == NEVER_VALIDATED) {
        view->reserved_version = reserved_version; /* no reader has used it yet */
    } else if (next != view->generation || has_reserved_changed) {
        publish_spare_view(index, next, reserved_version);
        view->owns_generation = view->generation != next && view->generation != index->lagging;
        push_retired(index, &view->hazard);
    }
    schedule_maintenance(index);
}

/* Polling the change log. The caller holds the lock. */

static dibs_status count_change(string_view, bool, void *context) {
    size_t *const count = context;
    return ++*count > MAX_CHANGES_PER_POLL ? DIBS_FULL : DIBS_OK;
}

/* Advances the index's cursor without applying keys. A long log is skipped by resetting the cursor,
 * for which the store reports that the reserved list may have changed. */
static dibs_status read_summary(key_index *index, change_summary *summary, dibs_error *error) {
    size_t count = 0;
    const dibs_status status =
        store_read_changes(index->store, &index->cursor, summary, count_change, &count, error);
    if (status != DIBS_FULL) {
        return status;
    }
    index->cursor = (store_cursor){};
    return store_read_changes(index->store, &index->cursor, summary, nullptr, nullptr, error);
}

/* Applies new changes to the view's generation, and sets `next` to it if it is now current. */
static dibs_status apply_log(key_index *index, generation **next, change_summary *summary,
                             dibs_error *error) {
    generation *const current = index->view->generation;
    if (current == nullptr) {
        return read_summary(index, summary, error);
    }
    change_batch changes = {.cursor = current->cursor};
    dibs_status status = change_batch_read(&changes, index->store, MAX_CHANGES_PER_POLL, error);
    if (status == DIBS_OK) {
        *next = generation_apply(current, &changes) ? current : nullptr;
        *summary = changes.summary;
        index->cursor = changes.cursor;
    } else if (status == DIBS_FULL) {
        status = read_summary(index, summary, error);
        if (status == DIBS_OK && index->lagging == nullptr) {
            index->lagging = current;
        }
    }
    key_list_free(&changes.keys);
    return status;
}

static dibs_status poll_store(key_index *index, dibs_error *error) {
    const uint64_t commit_version = store_get_commit_version(index->store);
    generation *next = nullptr;
    change_summary summary = {};
    RETURN_IF_ERROR(allocate_spare_view(index, error));
    RETURN_IF_ERROR(apply_log(index, &next, &summary, error));
    update_view(index, next, summary.reserved_changed);
    index->view->commit_version = commit_version;
    return DIBS_OK;
}

/* Operations that take the lock */

static dibs_status handle_polls(const batch_request *, void *context, dibs_error *error) {
    key_index *const index = context;
    pthread_mutex_lock(&index->lock);
    const int64_t start_ns = clock_get_ns();
    const dibs_status status =
        index_is_view_current(index, index->view) ? DIBS_OK : poll_store(index, error);
    if (status == DIBS_OK) {
        index->view->validated_at_ns = start_ns;
    }
    pthread_mutex_unlock(&index->lock);
    return status;
}

/* One poll is enough, unless a new view is published just after it. */
dibs_status index_acquire_view(key_index *index, int64_t cutoff_ns, const index_view **view,
                               dibs_error *error) {
    dibs_status status = hazard_register_thread() ? DIBS_OK : FAIL_NO_MEMORY(error);
    while (status == DIBS_OK) {
        *view = index_try_acquire_any_view(index);
        if (*view != nullptr &&
            ((*view)->validated_at_ns > cutoff_ns || index_is_view_current(index, *view))) {
            break;
        }
        index_release_view();
        status = batcher_submit(&index->polls, nullptr, error);
    }
    return status;
}

/* Takes ownership of `next`, even on failure. The next poll starts from its cursor, so a change to
 * the reserved list before that cursor must be counted here. */
static bool replace_generation(key_index *index, generation *next) {
    change_summary summary = {};
    pthread_mutex_lock(&index->lock);
    const bool is_replaced = allocate_spare_view(index, nullptr) == DIBS_OK &&
                             read_summary(index, &summary, nullptr) == DIBS_OK;
    if (is_replaced) {
        update_view(index, next, summary.reserved_changed);
    }
    pthread_mutex_unlock(&index->lock);
    if (!is_replaced) {
        generation_free(next);
    }
    return is_replaced;
}

void index_discard(key_index *index) {
    index_file_remove_all(index->store);
    replace_generation(index, nullptr);
}

void index_retire_object(key_index *index, hazard_object *object) {
    pthread_mutex_lock(&index->lock);
    push_retired(index, object);
    schedule_maintenance(index);
    pthread_mutex_unlock(&index->lock);
}

/* Any retired view can lead to any retired object, so all of the readers are waited for first. */
static void free_retired(key_index *index) {
    if (index->retired != nullptr) {
        pthread_mutex_lock(&index->lock);
        hazard_object *const retired = atomic_exchange(&index->retired, nullptr);
        pthread_mutex_unlock(&index->lock);
        hazard_wait_for_readers(retired);
        hazard_destroy_all(retired);
    }
}

/* Loading and building generations */

static bool on_scan_progress(void *context) {
    key_index *const index = context;
    free_retired(index);
    return !index->is_closing;
}

static void save_generation(const key_index *index, generation *current) {
    index_file_save(current, &index->options, store_get_sidecar_path(index->store),
                    index->store->header.identity);
}

/* Can succeed with nullptr, as index_build() can. */
static dibs_status load_or_build_generation(key_index *index, generation **out, dibs_error *error) {
    *out = index_file_load(index->store, &index->options);
    if (*out != nullptr) {
        return DIBS_OK;
    }
    const dibs_status status =
        index_build(out, index->store, &index->options, on_scan_progress, index, error);
    if (*out != nullptr) {
        save_generation(index, *out);
    }
    return status;
}

/* Takes ownership of `next`, which may be nullptr. */
static bool catch_up_and_publish(key_index *index, generation *next) {
    if (next == nullptr || !generation_catch_up(next, index->store)) {
        generation_free(next);
        return false;
    }
    return replace_generation(index, next);
}

/* The maintenance thread. Each task is called with the lock held, and releases it while working. */

static void run_cleanup(key_index *index) {
    generation *const lagging = index->lagging;
    const bool is_superseded = index->view->generation != nullptr;
    index->lagging = nullptr;
    pthread_mutex_unlock(&index->lock);
    free_retired(index); /* after this, no reader holds `lagging` */
    if (is_superseded) {
        generation_free(lagging);
    } else {
        catch_up_and_publish(index, lagging);
    }
    pthread_mutex_lock(&index->lock);
}

static bool run_rebuild(key_index *index) {
    pthread_mutex_unlock(&index->lock);
    generation *next = nullptr;
    const bool is_rebuilt = load_or_build_generation(index, &next, nullptr) == DIBS_OK &&
                            catch_up_and_publish(index, next);
    pthread_mutex_lock(&index->lock);
    return is_rebuilt;
}

static void wait_for_work(key_index *index, int64_t deadline_ns) {
    const struct timespec deadline = clock_make_timespec(deadline_ns);
    pthread_cond_clockwait(&index->has_work, &index->lock, CLOCK_MONOTONIC, &deadline);
}

/* Polls if no reader has for half of `max_stale_ms`, so that no reader needs to. A failure is
 * ignored, since a reader's own poll will report it. */
static void run_background_poll(key_index *index, int64_t *attempted_at_ns) {
    const size_t max_stale_ns = (size_t)index->options.max_stale_ms * NS_PER_MS;
    const int64_t interval_ns = (int64_t)size_min(max_stale_ns == 0 ? SIZE_MAX : max_stale_ns / 2,
                                                  IDLE_POLL_INTERVAL_MS * NS_PER_MS);
    const int64_t validated_at_ns = index->view->validated_at_ns;
    const int64_t due_ns =
        (validated_at_ns > *attempted_at_ns ? validated_at_ns : *attempted_at_ns) + interval_ns;
    if (clock_get_ns() < due_ns) {
        wait_for_work(index, due_ns);
        return;
    }
    pthread_mutex_unlock(&index->lock);
    *attempted_at_ns = clock_get_ns();
    const index_view *view = nullptr;
    if (index_acquire_view(index, *attempted_at_ns, &view, nullptr) == DIBS_OK) {
        index->on_background_poll(view, index->callback_context);
        index_release_view();
    }
    pthread_mutex_lock(&index->lock);
}

/* A rebuild is followed by a pause of the same length, plus a backoff after failures: a bulk load
 * invalidates every base until it ends, and a shortage of memory may never end. */
static void *run_maintenance(void *argument) {
    key_index *const index = argument;
    int64_t next_rebuild_ns = 0;
    int64_t poll_attempted_at_ns = clock_get_ns();
    size_t backoff_ms = 0;
    pthread_mutex_lock(&index->lock);
    while (!index->is_closing) {
        const int64_t start_ns = clock_get_ns();
        if (has_pending_cleanup(index)) {
            run_cleanup(index);
        } else if (!needs_rebuild(index) && needs_background_polls(index)) {
            run_background_poll(index, &poll_attempted_at_ns);
        } else if (!needs_rebuild(index)) {
            pthread_cond_wait(&index->has_work, &index->lock);
        } else if (start_ns < next_rebuild_ns) {
            wait_for_work(index, next_rebuild_ns);
        } else {
            backoff_ms =
                run_rebuild(index) ? 0 : size_min(2 * backoff_ms + MIN_BACKOFF_MS, MAX_BACKOFF_MS);
            next_rebuild_ns = 2 * clock_get_ns() - start_ns + (int64_t)backoff_ms * NS_PER_MS;
        }
    }
    pthread_mutex_unlock(&index->lock);
    return nullptr;
}

/* Opening, describing and closing */

static dibs_status validate_options(const dibs_options *options, dibs_error *error) {
    RETURN_IF_ERROR(REQUIRE_KNOWN_FIELDS(options, error));
    if (dibs_index_text(options->index) == nullptr) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "there is no index number %d", (int)options->index);
    }
    if (!(options->error_rate >= 0 && options->error_rate < 1)) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "the error rate must be between 0 and 1, not %g",
                    options->error_rate);
    }
    if (options->index == DIBS_INDEX_NONE) {
        return DIBS_OK;
    }
    const dibs_set_options base_options = generation_select_base(options, (index_size){});
    return dibs_set_plan(&base_options, 1, &(dibs_set_info){}, error);
}

dibs_status index_open(key_index **out, store *source, const dibs_options *options,
                       index_poll_callback on_background_poll, void *context, dibs_error *error) {
    RETURN_IF_ERROR(validate_options(options, error));
    key_index *const index = aligned_alloc(alignof(key_index), sizeof *index);
    if (index == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    *index = (key_index){
        .store = source,
        .options = *options,
        .on_background_poll = on_background_poll,
        .callback_context = context,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
    };
    batcher_init(
        &index->polls,
        (batcher_options){.handler = handle_polls, .context = index, .max_concurrent_batches = 1});
    if (!store_has_capability(source, STORE_CHANGE_LOG)) {
        index->options.index = DIBS_INDEX_NONE;
    }
    if (store_has_capability(source, STORE_LOCAL_READS)) {
        index->options.max_stale_ms = 0; /* staleness would save nothing */
    }
    generation *first = nullptr;
    dibs_status status = allocate_spare_view(index, error);
    if (status == DIBS_OK && index->options.index != DIBS_INDEX_NONE) {
        store_start_watcher(source);
        status = load_or_build_generation(index, &first, error);
    }
    if (status != DIBS_OK) {
        free(index->spare_view);
        free(index);
        return status;
    }
    *out = index;
    pthread_mutex_lock(&index->lock);
    publish_spare_view(index, first, 1);
    schedule_maintenance(index);
    pthread_mutex_unlock(&index->lock);
    return DIBS_OK;
}

void index_describe(key_index *index, dibs_stats *stats) {
    stats->index = DIBS_INDEX_NONE;
    if (!hazard_register_thread()) {
        return;
    }
    const index_view *view = nullptr;
    while (view == nullptr) {
        view = index_try_acquire_any_view(index);
    }
    const generation *const current = view->generation;
    if (current != nullptr) {
        stats->index = index_from_set_kind(current->base_info.options.kind);
        stats->base = current->base_info;
        stats->base.options.seed = 0;
        stats->overlay_count = overlay_get_count(&current->overlay);
    }
    index_release_view();
}

static bool should_save(const generation *current) {
    const size_t break_even_count = current->size.key_count / KEYS_PER_UNSAVED_CHANGE;
    return !generation_needs_rebuild(current) &&
           current->unsaved_change_count >= size_max(break_even_count, MIN_CHANGES_TO_SAVE);
}

void index_close(key_index *index) {
    if (index == nullptr) {
        return;
    }
    pthread_mutex_lock(&index->lock);
    index->is_closing = true;
    const bool has_maintenance_thread = index->has_maintenance_thread;
    pthread_cond_signal(&index->has_work);
    pthread_mutex_unlock(&index->lock);
    if (has_maintenance_thread) {
        pthread_join(index->maintenance_thread, nullptr);
    }
    hazard_destroy_all(index->retired);
    generation_free(index->lagging);
    generation *const current = index->view->generation;
    if (current != nullptr && store_has_capability(index->store, STORE_SIDECAR_FILES) &&
        generation_catch_up(current, index->store) && should_save(current)) {
        save_generation(index, current);
    }
    destroy_view(&index->view->hazard);
    free(index->spare_view);
    pthread_cond_destroy(&index->has_work);
    pthread_mutex_destroy(&index->lock);
    free(index);
}
