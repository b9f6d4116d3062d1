/* Each kind of blocking work has its own queue, so that none waits behind another. A worker takes
 * every queued request, so the slower the store is, the more requests share a query or a commit. */
#include "server/request.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "checker/checker.h"

static constexpr size_t MAX_QUEUE_LENGTH = 4096;
static constexpr size_t NAMES_PER_CHUNK = 512;

typedef enum : uint8_t {
    QUEUE_LOOKUPS,
    QUEUE_SUGGESTIONS,
    QUEUE_BULK_CHECKS,
    QUEUE_WRITES,
    QUEUE_PROBES,
    QUEUE_METRICS,
    QUEUE_COUNT
} queue_index;

/* Completes `count` requests, which is at least 1, with the checker of their namespace. */
typedef void (*batch_runner)(dibs_checker *checker, server_request *const *batch, size_t count);

typedef struct {
    batcher requests;
    batch_runner run_batch;
} work_queue;

struct request_dispatcher {
    dispatcher_options options;
    work_queue queues[QUEUE_COUNT];
    _Atomic int64_t last_log_ns;
};

/* Failures */

/* dibs_status_text() names no subject, and its "not found" could be taken to mean the name. */
static const char *describe_failure(dibs_status status) {
    switch (status) {
    case DIBS_NO_MEMORY:
        return "the server is out of memory";
    case DIBS_NOT_FOUND:
        return "the store is missing";
    case DIBS_FOREIGN:
        return "the store was removed or replaced";
    case DIBS_CORRUPT:
        return "the store is damaged or incomplete";
    case DIBS_NEWER_FORMAT:
        return "the store was written by a newer dibs";
    case DIBS_UNSUPPORTED:
        return "the store's configuration is not supported";
    case DIBS_IO_ERROR:
        return "the store had an I/O error, such as a full disk";
    case DIBS_UNAVAILABLE:
        return "the store is unavailable";
    case DIBS_OUTCOME_UNKNOWN:
        return "the store did not confirm a write, so its outcome is unknown";
    default:
        return "the store rejected the request";
    }
}

/* `detail` can quote a name or an owner, so the log and anonymous clients get only `summary`. */
static void complete_with_failure(server_request *request, dibs_status status, const char *summary,
                                  const char *detail) {
    request_dispatcher *const dispatcher = request->dispatcher;
    const int64_t now_ns = clock_get_ns();
    int64_t last_log_ns = dispatcher->last_log_ns;
    if (now_ns - last_log_ns >= NS_PER_SECOND &&
        atomic_compare_exchange_strong(&dispatcher->last_log_ns, &last_log_ns, now_ns)) {
        dispatcher->options.log_failure(summary);
    }
    const char *const message = request->is_authenticated ? detail : summary;
    request->complete(request, &(server_result){.status = status, .error_message = message});
}

void request_fail(server_request *request, dibs_status status, const dibs_error *error) {
    complete_with_failure(request, status, describe_failure(status), error->message);
}

void request_fail_overloaded(server_request *request) {
    static const char MESSAGE[] = "too many requests are waiting for the store";
    complete_with_failure(request, DIBS_UNAVAILABLE, MESSAGE, MESSAGE);
}

/* Operations */

static void complete_check(server_request *request, const server_result *result) {
    metrics_count_checks(request->metrics, request->target_namespace->checker, result->answers, 1);
    request->complete(request, result);
}

static void run_lookups(dibs_checker *checker, server_request *const *batch, size_t count) {
    dibs_name names[MAX_REQUESTS_PER_BATCH] = {};
    dibs_answer answers[MAX_REQUESTS_PER_BATCH];
    for (size_t i = 0; i < count; i++) {
        names[i] = batch[i]->arguments.name;
    }
    dibs_error error;
    const dibs_status status = dibs_check_many(checker, names, count, answers, &error);
    for (size_t i = 0; i < count; i++) {
        if (status == DIBS_OK) {
            complete_check(batch[i], &(server_result){.answers = &answers[i]});
        } else {
            request_fail(batch[i], status, &error);
        }
    }
}

/* Its batches have one request. */
static void run_suggestions(dibs_checker *checker, server_request *const *batch, size_t) {
    server_request *const request = batch[0];
    const dibs_name name = request->arguments.name;
    dibs_text suggestions[MAX_SUGGESTIONS];
    dibs_answer answer;
    server_result result = {.answers = &answer};
    dibs_error error;
    dibs_status status = dibs_check(checker, name, &answer, &error);
    if (status == DIBS_OK && answer.verdict != DIBS_FREE) {
        result.suggestions = suggestions;
        status = dibs_suggest(checker, name, suggestions, request->arguments.max_suggestions,
                              &result.suggestion_count, &error);
    }
    if (status == DIBS_OK) {
        complete_check(request, &result);
    } else {
        request_fail(request, status, &error);
    }
}

/* Its batches have one request. */
static void run_bulk_check(dibs_checker *checker, server_request *const *batch, size_t) {
    server_request *const request = batch[0];
    if (!request->parse_names(request)) {
        return;
    }
    const size_t name_count = request->arguments.name_count;
    dibs_answer *const answers = malloc(size_max(name_count, 1) * sizeof *answers);
    dibs_error error;
    dibs_status status = answers == nullptr ? FAIL_NO_MEMORY(&error) : DIBS_OK;
    for (size_t i = 0; i < name_count && status == DIBS_OK; i += NAMES_PER_CHUNK) {
        const size_t count = size_min(name_count - i, NAMES_PER_CHUNK);
        status = dibs_check_many(checker, &request->arguments.names[i], count, &answers[i], &error);
        if (status == DIBS_OK) {
            metrics_count_checks(request->metrics, checker, &answers[i], count);
        }
    }
    if (status == DIBS_OK) {
        request->complete(request, &(server_result){.answers = answers});
    } else {
        request_fail(request, status, &error);
    }
    free(answers);
}

static void run_writes(dibs_checker *checker, server_request *const *batch, size_t count) {
    dibs_request writes[MAX_REQUESTS_PER_BATCH] = {};
    dibs_answer answers[MAX_REQUESTS_PER_BATCH];
    for (size_t i = 0; i < count; i++) {
        writes[i] = batch[i]->arguments.write;
    }
    dibs_error error;
    const dibs_status status = checker_write_batch(checker, writes, count, answers, &error);
    metrics_add(batch[0]->metrics, COUNTER_WRITE_BATCHES, 1);
    for (size_t i = 0; i < count; i++) {
        if (answers[i].verdict == DIBS_NO_ANSWER) {
            request_fail(batch[i], status, &error);
        } else {
            metrics_add(batch[i]->metrics, COUNTER_WRITES + answers[i].verdict, 1);
            batch[i]->complete(batch[i], &(server_result){.answers = &answers[i]});
        }
    }
}

/* The check shows that the index can be updated, and dibs_show() that the store can be read. */
static void run_probes(dibs_checker *checker, server_request *const *batch, size_t count) {
    const dibs_name name = string_wrap("ready@example.com");
    dibs_answer answer;
    dibs_record record;
    dibs_error error;
    dibs_status status = dibs_check(checker, name, &answer, &error);
    if (status == DIBS_OK) {
        status = dibs_show(checker, name, &record, &error);
    }
    for (size_t i = 0; i < count; i++) {
        if (status == DIBS_OK) {
            batch[i]->complete(batch[i], &(server_result){});
        } else {
            request_fail(batch[i], status, &error);
        }
    }
}

static void run_metrics_reads(dibs_checker *checker, server_request *const *batch, size_t count) {
    metrics_snapshot snapshot;
    metrics_take_snapshot(batch[0]->dispatcher->options.metrics, checker, &snapshot);
    for (size_t i = 0; i < count; i++) {
        batch[i]->complete(batch[i], &(server_result){.metrics = &snapshot});
    }
}

/* Work queues */

/* Returns completed requests to their event loops, with one write for each loop. */
static void post_completions(server_request **batch, size_t count) {
    while (count > 0) {
        const int completion_pipe = batch[0]->completion_pipe;
        void *message[MAX_REQUESTS_PER_BATCH];
        size_t posted_count = 0;
        size_t remaining_count = 0;
        for (size_t i = 0; i < count; i++) {
            if (batch[i]->completion_pipe == completion_pipe) {
                message[posted_count++] = batch[i];
            } else {
                batch[remaining_count++] = batch[i];
            }
        }
        file_write(completion_pipe, message, posted_count * sizeof *message);
        count = remaining_count;
    }
}

/* Expired requests fail without running. Otherwise a queue in front of an unresponsive store would
 * take one store timeout for each batch in it. */
static dibs_status handle_batch(const batch_request *nodes, void *context, dibs_error *) {
    const work_queue *const queue = context;
    const server_request *const first = nodes->payload;
    const int64_t cutoff_ns =
        clock_get_ns() - first->dispatcher->options.queue_timeout_ms * NS_PER_MS;
    server_request *batch[MAX_REQUESTS_PER_BATCH];
    size_t count = 0;
    for (; nodes != nullptr; nodes = nodes->next) {
        batch[count++] = nodes->payload;
    }
    size_t expired_count = 0;
    while (expired_count < count && batch[expired_count]->enqueued_ns < cutoff_ns) {
        request_fail_overloaded(batch[expired_count++]);
    }
    post_completions(batch, expired_count);
    if (expired_count < count) {
        server_request **const rest = &batch[expired_count];
        queue->run_batch(rest[0]->target_namespace->checker, rest, count - expired_count);
        post_completions(rest, count - expired_count);
    }
    return DIBS_OK;
}

request_dispatcher *dispatcher_create(dispatcher_options options) {
    const struct {
        batch_runner run_batch;
        size_t worker_count, max_batch_size;
    } definitions[QUEUE_COUNT] = {
        [QUEUE_LOOKUPS] = {run_lookups, 1, MAX_REQUESTS_PER_BATCH},
        [QUEUE_SUGGESTIONS] = {run_suggestions, options.max_workers_per_queue, 1},
        [QUEUE_BULK_CHECKS] = {run_bulk_check, options.max_workers_per_queue, 1},
        [QUEUE_WRITES] = {run_writes, options.max_concurrent_writes, MAX_REQUESTS_PER_BATCH},
        [QUEUE_PROBES] = {run_probes, 1, MAX_REQUESTS_PER_BATCH},
        [QUEUE_METRICS] = {run_metrics_reads, 1, MAX_REQUESTS_PER_BATCH},
    };
    request_dispatcher *const dispatcher = calloc(1, sizeof *dispatcher);
    if (dispatcher == nullptr) {
        return nullptr;
    }
    dispatcher->options = options;
    for (size_t i = 0; i < QUEUE_COUNT; i++) {
        work_queue *const queue = &dispatcher->queues[i];
        queue->run_batch = definitions[i].run_batch;
        batcher_init(&queue->requests,
                     (batcher_options){.handler = handle_batch,
                                       .context = queue,
                                       .max_concurrent_batches = definitions[i].worker_count,
                                       .max_batch_size = definitions[i].max_batch_size,
                                       .max_queue_length = MAX_QUEUE_LENGTH});
        if (!batcher_start_workers(&queue->requests)) {
            dispatcher_free(dispatcher);
            return nullptr;
        }
    }
    return dispatcher;
}

void dispatcher_free(request_dispatcher *dispatcher) {
    for (size_t i = 0; dispatcher != nullptr && i < QUEUE_COUNT; i++) {
        batcher_stop_workers(&dispatcher->queues[i].requests);
    }
    free(dispatcher);
}

/* Dispatching */

static const struct {
    queue_index queue;
    latency_label label;
} OPERATIONS[] = {
    [OPERATION_CHECK] = {QUEUE_LOOKUPS, LATENCY_CHECK},
    [OPERATION_CHECK_MANY] = {QUEUE_BULK_CHECKS, LATENCY_BATCH},
    [OPERATION_WRITE] = {QUEUE_WRITES, LATENCY_WRITE},
    [OPERATION_PROBE_STORE] = {QUEUE_PROBES, LATENCY_OTHER},
    [OPERATION_READ_METRICS] = {QUEUE_METRICS, LATENCY_OTHER},
};

bool request_try_complete(server_request *request) {
    if (request->operation == OPERATION_NONE) {
        request->complete(request, &(server_result){});
        return true;
    }
    queue_index queue = OPERATIONS[request->operation].queue;
    if (request->operation == OPERATION_CHECK) {
        const dibs_answer answer =
            checker_check_in_memory(request->target_namespace->checker, request->arguments.name);
        if (request->arguments.max_suggestions > 0 && answer.verdict != DIBS_FREE) {
            queue = QUEUE_SUGGESTIONS;
        } else if (answer.verdict != DIBS_NO_ANSWER) {
            complete_check(request, &(server_result){.answers = &answer});
            return true;
        }
    }
    request->queue = &request->dispatcher->queues[queue].requests;
    return false;
}

bool request_enqueue(server_request *request) {
    request->enqueued_ns = clock_get_ns();
    request->queue_node.payload = request;
    const bool is_queued = batcher_enqueue(request->queue, &request->queue_node);
    if (!is_queued) {
        request_fail_overloaded(request);
    }
    return is_queued;
}

void request_count_response(const server_request *request, unsigned code) {
    metrics_count_response(request->metrics, OPERATIONS[request->operation].label, code,
                           clock_get_ns() - request->start_ns);
}
