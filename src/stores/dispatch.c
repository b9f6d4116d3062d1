/* Implements store.h: selects the back end for a location, and forwards each call to it. */
#include "stores/backend.h"

#include <string.h>

#include "base/compiler.h"
#include "base/error.h"

static const struct {
    const char *scheme;
    const store_backend *backend;
} BACKENDS[] = {
    {"", &SQLITE_BACKEND},
#ifdef DIBS_POSTGRES
    {"postgres", &POSTGRES_BACKEND}, {"postgresql", &POSTGRES_BACKEND},
#endif
#ifdef DIBS_MONGODB
    {"mongodb", &MONGODB_BACKEND},   {"mongodb+srv", &MONGODB_BACKEND},
#endif
};

/* A child process has none of its parent's file locks, and shares its sockets, so it could lose a
 * write or read a reply that is meant for the parent. */
static dibs_status reject_inherited_store(dibs_error *error) {
    return FAIL(error, DIBS_BAD_ARGUMENT, "the checker was opened before fork(); open it after");
}

#define DISPATCH(self, error, call)                                                                \
    (store_is_inherited(self) ? reject_inherited_store(error) : (self)->backend->call)

static dibs_status find_backend(const char *location, const store_backend **out,
                                dibs_error *error) {
    if (location == nullptr || location[0] == '\0') {
        return FAIL(error, DIBS_BAD_ARGUMENT, "the store's location is empty");
    }
    const size_t size = location_get_scheme_size(location);
    for (size_t i = 0; i < COUNT_OF(BACKENDS); i++) {
        if (strlen(BACKENDS[i].scheme) == size && memcmp(BACKENDS[i].scheme, location, size) == 0) {
            *out = BACKENDS[i].backend;
            return location_validate(location, error);
        }
    }
    /* Only the scheme is quoted, because the rest of a URL can contain a password. */
    return FAIL(error, DIBS_UNSUPPORTED, "this build of dibs has no store of the kind %.*s://",
                (int)size, location);
}

dibs_status store_open(store **out, const char *location, uint32_t timeout_ms, dibs_error *error) {
    *out = nullptr;
    const store_backend *backend = nullptr;
    RETURN_IF_ERROR(find_backend(location, &backend, error));
    RETURN_IF_ERROR(
        backend->open(out, location, timeout_ms == 0 ? DEFAULT_TIMEOUT_MS : timeout_ms, error));
    (*out)->fork_depth = process_fork_depth;
    return DIBS_OK;
}

void store_close(store *self) {
    if (self != nullptr) {
        self->backend->close(self);
    }
}

dibs_status store_builder_begin(store_builder **out, const char *location,
                                const store_definition *definition, dibs_error *error) {
    *out = nullptr;
    const store_backend *backend = nullptr;
    RETURN_IF_ERROR(find_backend(location, &backend, error));
    RETURN_IF_ERROR(backend->builder_begin(out, location, definition, error));
    (*out)->backend = backend;
    return DIBS_OK;
}

dibs_status store_builder_add(store_builder *builder, const store_record *records, size_t count,
                              dibs_error *error) {
    return builder->backend->builder_add(builder, records, count, error);
}

dibs_status store_builder_commit(store_builder *builder, dibs_error *error) {
    return builder->backend->builder_commit(builder, error);
}

void store_builder_abort(store_builder *builder) {
    if (builder != nullptr) {
        builder->backend->builder_abort(builder);
    }
}

dibs_status store_create(const char *location, const store_definition *definition,
                         dibs_error *error) {
    store_builder *builder = nullptr;
    const dibs_status status = store_builder_begin(&builder, location, definition, error);
    return status != DIBS_OK ? status : store_builder_commit(builder, error);
}

dibs_status store_get(store *self, const string_view *keys, size_t count, int64_t *now_ms,
                      store_record_visitor visit, void *context, dibs_error *error) {
    return DISPATCH(self, error, get(self, keys, count, now_ms, visit, context, error));
}

typedef struct {
    bool *live;
    int64_t now_ms;
} liveness_query;

static dibs_status record_liveness(size_t index, const store_record *record, void *context) {
    liveness_query *const query = context;
    query->live[index] = record_is_live(record, query->now_ms);
    return DIBS_OK;
}

dibs_status store_check_live(store *self, const string_view *keys, size_t count, bool *live,
                             dibs_error *error) {
    for (size_t i = 0; i < count; i++) {
        live[i] = false;
    }
    liveness_query query = {.live = live};
    return store_get(self, keys, count, &query.now_ms, record_liveness, &query, error);
}

dibs_status store_scan(store *self, store_snapshot *snapshot, const store_visitors *visitors,
                       dibs_error *error) {
    static const store_visitors NO_VISITORS = {};
    return DISPATCH(self, error,
                    scan(self, snapshot, visitors == nullptr ? &NO_VISITORS : visitors, error));
}

dibs_status store_read_changes(store *self, store_cursor *cursor, change_summary *summary,
                               store_key_visitor visit, void *context, dibs_error *error) {
    return DISPATCH(self, error, read_changes(self, cursor, summary, visit, context, error));
}

void store_start_watcher(store *self) {
    if (self->backend->start_watcher != nullptr) {
        self->backend->start_watcher(self);
    }
}

dibs_status store_write(store *self, atomic_write *writes, size_t count, dibs_error *error) {
    return DISPATCH(self, error, write(self, writes, count, error));
}

dibs_status store_load(store *self, const store_record *records, size_t count, bool *conflicted,
                       dibs_error *error) {
    return DISPATCH(self, error, load(self, records, count, conflicted, error));
}

dibs_status store_reserve(store *self, const reserved_list_change *change, dibs_error *error) {
    return DISPATCH(self, error, reserve(self, change, error));
}

dibs_status store_count_records(store *self, store_counts *counts, dibs_error *error) {
    return DISPATCH(self, error, count_records(self, counts, error));
}

dibs_status store_verify(store *self, dibs_error *error) {
    return DISPATCH(self, error, verify(self, error));
}

dibs_status store_backup(store *self, const char *path, dibs_error *error) {
    if (self->backend->backup == nullptr) {
        return FAIL(error, DIBS_UNSUPPORTED,
                    "only an SQLite store is backed up to a file; use `dibs export` for a %s store",
                    self->kind);
    }
    return DISPATCH(self, error, backup(self, path, error));
}

dibs_status store_restore(const char *location, store_restore_request request,
                          char replaced_path[static PATH_MAX], dibs_error *error) {
    const store_backend *backend = nullptr;
    RETURN_IF_ERROR(find_backend(location, &backend, error));
    if (backend->restore == nullptr) {
        return FAIL(error, DIBS_UNSUPPORTED,
                    "only an SQLite store is restored from a file; use `dibs export --store "
                    "BACKUP` and `dibs import` to fill a store on a database server");
    }
    request.timeout_ms = request.timeout_ms == 0 ? DEFAULT_TIMEOUT_MS : request.timeout_ms;
    return backend->restore(backend, location, &request, replaced_path, error);
}
