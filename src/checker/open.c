/* Creates, backs up and restores a store, and opens and closes a checker. */
#include <stdlib.h>

#include "base/error.h"
#include "checker/internal.h"

/* With STORE_CONCURRENT_WRITES, the database works on one batch while the next is in transit. */
static constexpr size_t PIPELINED_BATCH_COUNT = 2;

/* Every version from this one to RULE_VERSION is supported. */
static constexpr int FIRST_RULE_VERSION = 1;
static_assert(
    RULE_VERSION == FIRST_RULE_VERSION,
    "pass the store's rule_version to rule_create(), so that older stores keep their keys");

const dibs_settings *checker_get_settings(const dibs_checker *checker) {
    return &checker->settings;
}

store *checker_get_store(const dibs_checker *checker) {
    return checker->store;
}

size_t checker_get_max_concurrent_writes(const dibs_checker *checker) {
    return store_has_capability(checker->store, STORE_CONCURRENT_WRITES) ? PIPELINED_BATCH_COUNT
                                                                         : 1;
}

dibs_status dibs_init(const char *location, const dibs_settings *settings, dibs_error *error) {
    store_definition definition = {.rule_version = RULE_VERSION};
    if (settings != nullptr) {
        definition.settings = *settings;
    }
    RETURN_IF_ERROR(rule_complete_settings(&definition.settings, error));
    definition.reserved =
        reserved_get_builtin(definition.settings.rule, &definition.reserved_count);
    return store_create(location, &definition, error);
}

/* The index file is not copied, since it is only a cache. */
dibs_status dibs_backup(dibs_checker *checker, const char *path, dibs_error *error) {
    return store_backup(checker->store, path, error);
}

static dibs_status validate_header(const store_header *header, dibs_error *error) {
    const int version = (int)header->rule_version; /* databases store it as a signed integer */
    if (version < FIRST_RULE_VERSION) {
        return FAIL(error, DIBS_CORRUPT,
                    "the store's settings are damaged: there is no rule_version %d", version);
    }
    if (version > RULE_VERSION) {
        return FAIL(error, DIBS_NEWER_FORMAT,
                    "the store's keys follow version %d of the name rules, and this dibs supports "
                    "versions up to %d",
                    version, RULE_VERSION);
    }
    dibs_settings settings = header->settings;
    if (rule_complete_settings(&settings, error) != DIBS_OK) {
        error_add_prefix(error, "the store's settings are damaged");
        return DIBS_CORRUPT;
    }
    return DIBS_OK;
}

dibs_status dibs_restore(const char *location, const char *backup_path,
                         const dibs_restore_options *options, dibs_restore_report *report,
                         dibs_error *error) {
    static_assert(sizeof report->replaced_path == PATH_MAX);
    if (options != nullptr && REQUIRE_KNOWN_FIELDS(options, error) != DIBS_OK) {
        return DIBS_UNSUPPORTED;
    }
    const store_restore_request request = {
        .backup_path = backup_path,
        .force = options != nullptr && options->force,
        .timeout_ms = options != nullptr ? options->timeout_ms : 0,
        .validate_header = validate_header,
    };
    dibs_restore_report result = {};
    const dibs_status status = store_restore(location, request, result.replaced_path, error);
    if (status == DIBS_OK && report != nullptr) {
        *report = result;
    }
    return status;
}

static void init_batcher(dibs_checker *checker, batcher *self, batch_handler handler,
                         size_t max_concurrent_batches) {
    batcher_init(self, (batcher_options){.handler = handler,
                                         .context = checker,
                                         .max_concurrent_batches = max_concurrent_batches});
}

static dibs_status init_checker(dibs_checker *checker, const char *location,
                                const dibs_options *options, dibs_error *error) {
    RETURN_IF_ERROR(store_open(&checker->store, location, options->timeout_ms, error));
    const size_t batch_count = checker_get_max_concurrent_writes(checker);
    init_batcher(checker, &checker->lookups, checker_handle_lookups, batch_count);
    init_batcher(checker, &checker->writes, checker_handle_writes, batch_count);
    init_batcher(checker, &checker->reserved.loads, checker_handle_reserved_loads, 1);
    checker->settings = checker->store->header.settings;
    RETURN_IF_ERROR(validate_header(&checker->store->header, error));
    RETURN_IF_ERROR(rule_complete_settings(&checker->settings, error));
    RETURN_IF_ERROR(rule_create(&checker->rule, &checker->settings, error));
    return index_open(&checker->index, checker->store, options, checker_preload_reserved, checker,
                      error);
}

dibs_status dibs_open(dibs_checker **out, const char *location, const dibs_options *options,
                      dibs_error *error) {
    *out = nullptr;
    dibs_checker *const checker = calloc(1, sizeof *checker);
    if (checker == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    const dibs_status status =
        init_checker(checker, location, options == nullptr ? &(dibs_options){} : options, error);
    if (status != DIBS_OK) {
        dibs_close(checker);
        return status;
    }
    *out = checker;
    return DIBS_OK;
}

/* In the child of a fork, closing would wait for threads that do not exist there, and close the
 * parent's connections. */
void dibs_close(dibs_checker *checker) {
    if (checker != nullptr && (checker->store == nullptr || !store_is_inherited(checker->store))) {
        index_close(checker->index);
        reserved_free(checker->reserved.matcher);
        rule_free(checker->rule);
        store_close(checker->store);
        free(checker);
    }
}
