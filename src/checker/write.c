/* The write path. The caller's thread turns its requests into operations, which pass one batcher:
 *
 *     dibs_write_many() ------> prepare --> the checker's batcher --+
 *                                                                   +--> batch_execute()
 *     a caller's own batcher --> checker_write_batch() --> prepare --+
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/utf8.h"
#include "checker/internal.h"

/* Enough to amortize the sync of a commit, and few enough not to starve other writers. */
static constexpr size_t MAX_REQUESTS_PER_SUBMISSION = 1024;

/* An operation, and the buffers that its strings point into. */
typedef struct {
    batch_operation operation;
    char source_key[NAME_BUFFER_SIZE];
    char target_key[NAME_BUFFER_SIZE];
    char spelling[NAME_BUFFER_SIZE];
} operation_storage;

/* Zeroed, it is empty. */
typedef struct {
    operation_storage *storage;
    batch_operation *first, *last;
} operation_list;

static dibs_status validate_owner(const dibs_request *request, dibs_error *error) {
    const string_view owner = request->owner;
    if (owner.data == nullptr) {
        const bool is_optional =
            request->action == DIBS_CLAIM || (request->action == DIBS_RELEASE && request->force);
        return is_optional && owner.size == 0
                   ? DIBS_OK
                   : FAIL(error, DIBS_BAD_ARGUMENT, "the request needs an owner");
    }
    if (owner.size == 0) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "the owner is empty");
    }
    if (owner.size > DIBS_OWNER_MAX) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "the owner is over %d bytes", DIBS_OWNER_MAX);
    }
    return utf8_is_text(owner) ? DIBS_OK
                               : FAIL(error, DIBS_BAD_ARGUMENT, "the owner is not UTF-8 text");
}

dibs_status checker_validate_request(const dibs_request *request, dibs_error *error) {
    RETURN_IF_ERROR(REQUIRE_KNOWN_FIELDS(request, error));
    if ((unsigned)request->action > DIBS_RENAME) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "there is no action %d", (int)request->action);
    }
    if (request->hold_ms < 0) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "hold_ms is negative: %" PRId64, request->hold_ms);
    }
    return validate_owner(request, error);
}

/* Validates the name that the request would acquire, or its old name if that has no key. */
static dibs_status apply_rule(const name_rule *rule, operation_storage *storage) {
    batch_operation *const operation = &storage->operation;
    const dibs_request *const request = operation->write.request;
    operation->source_key.data = storage->source_key;
    operation->write.spelling.data = storage->spelling;
    dibs_name name = request->name;
    dibs_status status =
        rule_make_key(rule, name, storage->source_key, &operation->source_key.size);
    operation->target_key = operation->source_key;
    if (status == DIBS_OK && request->action == DIBS_RENAME && operation->source_key.size > 0) {
        name = request->new_name;
        operation->target_key.data = storage->target_key;
        status = rule_make_key(rule, name, storage->target_key, &operation->target_key.size);
    }
    if (status == DIBS_OK) {
        status = rule_validate_name(rule, name, &operation->write.reason);
    }
    if (status == DIBS_OK && operation->target_key.size > 0) {
        status = rule_make_spelling(rule, name, storage->spelling, &operation->write.spelling.size);
    }
    return status;
}

/* A request whose name has no key is answered here, and gets no operation. The caller frees
 * `list->storage`, even after a failure. */
static dibs_status prepare_operations(const name_rule *rule, const dibs_request *requests,
                                      size_t count, dibs_answer *answers, operation_list *list,
                                      dibs_error *error) {
    list->storage = malloc(count * sizeof *list->storage);
    for (size_t i = 0; i < count; i++) {
        if (list->storage == nullptr) {
            return FAIL_NO_MEMORY(error);
        }
        batch_operation *const operation = &list->storage[i].operation;
        *operation = (batch_operation){.write.request = &requests[i], .answer = &answers[i]};
        if (apply_rule(rule, &list->storage[i]) != DIBS_OK) {
            return FAIL_NO_MEMORY(error);
        }
        if (operation->target_key.size == 0) {
            answers[i] = (dibs_answer){.verdict = DIBS_INVALID, .reason = operation->write.reason};
        } else {
            *(list->first == nullptr ? &list->first : &list->last->next) = operation;
            list->last = operation;
        }
    }
    return DIBS_OK;
}

/* The operations have the same cutoff for the reserved list, so one poll serves all of them. */
static dibs_status execute_operations(dibs_checker *checker, batch_operation *operations,
                                      dibs_error *error) {
    const int64_t cutoff_ns = clock_get_ns();
    for (batch_operation *operation = operations; operation; operation = operation->next) {
        write_request *const write = &operation->write;
        if (write->request->action == DIBS_RELEASE || write->request->force ||
            write->reason != DIBS_NO_REASON) {
            continue;
        }
        RETURN_IF_ERROR(checker_match_reserved(checker, cutoff_ns, operation->target_key,
                                               &write->is_reserved, error));
    }
    return batch_execute(checker->store, &checker->hint, operations, error);
}

dibs_status checker_write_batch(dibs_checker *checker, const dibs_request *requests, size_t count,
                                dibs_answer *answers, dibs_error *error) {
    memset(answers, 0, count * sizeof *answers);
    operation_list list = {};
    dibs_status status = prepare_operations(checker->rule, requests, count, answers, &list, error);
    if (status == DIBS_OK && list.first != nullptr) {
        status = execute_operations(checker, list.first, error);
    }
    free(list.storage);
    return status;
}

/* Each payload is an operation_list that is not empty. They are linked, not copied. */
dibs_status checker_handle_writes(const batch_request *requests, void *context, dibs_error *error) {
    for (const batch_request *request = requests; request->next; request = request->next) {
        const operation_list *const list = request->payload;
        list->last->next = ((const operation_list *)request->next->payload)->first;
    }
    return execute_operations(context, ((const operation_list *)requests->payload)->first, error);
}

/* A shared batch can fail because of another caller's key after this caller's have committed, so
 * the failure is returned only if one of `answers` is missing. */
static dibs_status submit_requests(dibs_checker *checker, const dibs_request *requests,
                                   size_t count, dibs_answer *answers, dibs_error *error) {
    operation_list list = {};
    dibs_status status = prepare_operations(checker->rule, requests, count, answers, &list, error);
    if (status == DIBS_OK && list.first != nullptr) {
        status = batcher_submit(&checker->writes, &list, error);
    }
    free(list.storage);
    for (size_t i = 0; i < count; i++) {
        if (answers[i].verdict == DIBS_NO_ANSWER) {
            return status;
        }
    }
    return DIBS_OK;
}

dibs_status dibs_write_many(dibs_checker *checker, const dibs_request *requests, size_t count,
                            dibs_answer *answers, dibs_error *error) {
    for (size_t i = 0; i < count; i++) {
        answers[i] = (dibs_answer){.verdict = DIBS_NO_ANSWER};
    }
    dibs_status status = DIBS_OK;
    for (size_t i = 0; i < count && status == DIBS_OK; i++) {
        status = checker_validate_request(&requests[i], error);
        if (status != DIBS_OK && count > 1) {
            error_add_prefix(error, "request %zu", i + 1);
        }
    }
    for (size_t i = 0; i < count && status == DIBS_OK; i += MAX_REQUESTS_PER_SUBMISSION) {
        const size_t chunk_size = size_min(count - i, MAX_REQUESTS_PER_SUBMISSION);
        status = submit_requests(checker, &requests[i], chunk_size, &answers[i], error);
    }
    return status;
}

dibs_status dibs_claim(dibs_checker *checker, dibs_name name, dibs_name owner, dibs_answer *answer,
                       dibs_error *error) {
    const dibs_request request = {.action = DIBS_CLAIM, .name = name, .owner = owner};
    return dibs_write_many(checker, &request, 1, answer, error);
}

dibs_status dibs_hold(dibs_checker *checker, dibs_name name, dibs_name owner, int64_t hold_ms,
                      dibs_answer *answer, dibs_error *error) {
    const dibs_request request = {
        .action = DIBS_HOLD, .name = name, .owner = owner, .hold_ms = hold_ms};
    return dibs_write_many(checker, &request, 1, answer, error);
}

dibs_status dibs_release(dibs_checker *checker, dibs_name name, dibs_name owner,
                         dibs_answer *answer, dibs_error *error) {
    const dibs_request request = {.action = DIBS_RELEASE, .name = name, .owner = owner};
    return dibs_write_many(checker, &request, 1, answer, error);
}

dibs_status dibs_rename(dibs_checker *checker, dibs_name name, dibs_name new_name, dibs_name owner,
                        dibs_answer *answer, dibs_error *error) {
    const dibs_request request = {
        .action = DIBS_RENAME, .name = name, .new_name = new_name, .owner = owner};
    return dibs_write_many(checker, &request, 1, answer, error);
}
