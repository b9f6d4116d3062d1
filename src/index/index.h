/* The index of an open checker, kept current with the store for any number of threads.
 *
 *     key_index --> view --> generation --> base, overlay
 *               \-> retired views and objects, until no reader can hold them
 *
 * 1. A reader holds one view at a time, through a hazard pointer. Once a view is validated, only
 *    its `commit_version`, its `validated_at_ns` and its overlay change. Any other change publishes
 *    a new view and retires the old one.
 * 2. A view reflects everything that the store held at `commit_version` and at `validated_at_ns`:
 *    keys through its generation, and changes to the reserved list through `reserved_version`.
 * 3. A thread that holds the lock does a bounded amount of work. Longer work is left to the
 *    maintenance thread, and until it finishes the view has no generation. */
#ifndef INDEX_INDEX_H
#define INDEX_INDEX_H

#include "base/batcher.h"
#include "base/clock.h"
#include "index/generation.h"
#include "index/hazard.h"

typedef struct {
    hazard_object hazard;
    _Atomic uint64_t commit_version;
    _Atomic int64_t validated_at_ns; /* when the last poll began */
    generation *generation;          /* if nullptr, readers query the store */
    uint64_t reserved_version;       /* from 1; grows when the reserved list may have changed */
    bool owns_generation;            /* false if it passed the generation on when it was retired */
} index_view;

/* Called by the maintenance thread after a poll of its own, while it holds `view`. */
typedef void (*index_poll_callback)(const index_view *view, void *context);

typedef struct {
    index_view *_Atomic view;
    store *store;
    dibs_options options;
    pthread_t maintenance_thread;
    bool has_maintenance_thread; /* it starts when there first is work for it */
    atomic_bool is_closing;

    alignas(CACHE_LINE) batcher polls;
    index_poll_callback on_background_poll;
    void *callback_context;
    pthread_mutex_t lock;   /* guards the rest, and writes to the view */
    store_cursor cursor;    /* `reserved_version` counts the changes up to here */
    index_view *spare_view; /* allocated before a poll, so that publishing cannot fail */
    hazard_object *_Atomic retired;
    generation *lagging; /* valid, but too far behind for a reader to catch it up */
    pthread_cond_t has_work;
} key_index;

/* Borrows `source`, and sets `out` before the first callback. Returns DIBS_BAD_ARGUMENT or
 * DIBS_UNSUPPORTED if `options` is invalid. */
[[nodiscard]] dibs_status index_open(key_index **out, store *source, const dibs_options *options,
                                     index_poll_callback on_background_poll, void *context,
                                     dibs_error *error);

/* Accepts nullptr. Saves the index file if enough has changed. */
void index_close(key_index *index);

/* A check that begins now must see every change that was acknowledged by the returned time. */
static inline int64_t index_get_staleness_cutoff(const key_index *index) {
    return clock_get_ns() - (int64_t)index->options.max_stale_ms * NS_PER_MS;
}

static ALWAYS_INLINE void index_release_view() {
    hazard_release();
}

/* Acquires the published view, validated or not. Returns nullptr if the thread has no hazard slot
 * or the view was just replaced. */
static ALWAYS_INLINE const index_view *index_try_acquire_any_view(key_index *index) {
    if (UNLIKELY(hazard_thread_slot == nullptr)) {
        return nullptr;
    }
    const index_view *const candidate = atomic_load_explicit(&index->view, memory_order_relaxed);
    hazard_protect((const hazard_object *)candidate);
    const index_view *const view = atomic_load_explicit(&index->view, memory_order_acquire);
    if (LIKELY(view == candidate)) {
        return view;
    }
    index_release_view();
    return nullptr;
}

static ALWAYS_INLINE bool index_is_view_current(const key_index *index, const index_view *view) {
    return store_is_unchanged(index->store,
                              atomic_load_explicit(&view->commit_version, memory_order_acquire));
}

/* Acquires a view that is new enough for a check, or returns nullptr if that needs a poll. */
static ALWAYS_INLINE const index_view *index_try_acquire_view(key_index *index) {
    const index_view *const view = index_try_acquire_any_view(index);
    if (UNLIKELY(view == nullptr)) {
        return nullptr;
    }
    if (LIKELY(index_is_view_current(index, view)) ||
        (index->options.max_stale_ms > 0 &&
         view->validated_at_ns > index_get_staleness_cutoff(index))) {
        return view;
    }
    index_release_view();
    return nullptr;
}

/* Acquires a view with every change that was acknowledged by `cutoff_ns`, polling the change log if
 * necessary. Concurrent callers share a poll, and its failure. */
[[nodiscard]] dibs_status index_acquire_view(key_index *index, int64_t cutoff_ns,
                                             const index_view **view, dibs_error *error);

/* Has the maintenance thread destroy `object` once no thread holds a view that is retired now. */
void index_retire_object(key_index *index, hazard_object *object);

/* Sets the `index`, `base` and `overlay_count` of `stats`. It does not take the lock, which a poll
 * of an unresponsive server can hold. */
void index_describe(key_index *index, dibs_stats *stats);

/* Discards the generation and the index files, and starts a rebuild. */
void index_discard(key_index *index);

#endif
