/* A protocol-neutral request, which is an operation, a namespace and a completion, and the work
 * queues that run it. A request belongs to one thread at a time: its event loop's, or a worker. */
#ifndef SERVER_REQUEST_H
#define SERVER_REQUEST_H

#include <dibs/lifecycle.h>

#include <limits.h>

#include "base/batcher.h"
#include "server/metrics.h"

constexpr size_t MAX_SUGGESTIONS = 10;

/* Pointers to this many requests fit in one atomic write to a completion pipe. */
constexpr size_t MAX_REQUESTS_PER_BATCH = PIPE_BUF / sizeof(void *);

typedef enum : uint8_t {
    OPERATION_NONE, /* the protocol responds by itself */
    OPERATION_CHECK,
    OPERATION_CHECK_MANY,
    OPERATION_WRITE,
    OPERATION_PROBE_STORE,
    OPERATION_READ_METRICS,
} server_operation;

typedef struct {
    dibs_checker *checker;
} server_namespace;

/* Its pointers are valid until the completion returns. */
typedef struct {
    dibs_status status;
    const char *error_message;    /* unless DIBS_OK; this client is allowed to see it */
    const dibs_answer *answers;   /* one for each name of a check, or one for a write */
    const dibs_text *suggestions; /* nullptr unless they were requested and the name is not free */
    size_t suggestion_count;
    const metrics_snapshot *metrics;
} server_result;

typedef struct server_request server_request;
typedef struct request_dispatcher request_dispatcher;

/* The inputs of an operation. The protocol owns the names. */
typedef struct {
    dibs_request write; /* it has passed checker_validate_request() */
    dibs_name name;     /* of a check */
    size_t max_suggestions;
    const dibs_name *names;
    size_t name_count;
} request_arguments;

struct server_request {
    /* The protocol sets these. `complete` runs once, on the thread that has the result. */
    server_operation operation;
    request_arguments arguments;
    void (*complete)(server_request *request, const server_result *result);
    /* OPERATION_CHECK_MANY calls this on the worker, so that a large input does not stall the event
     * loop. It sets `arguments.names`, or produces the response itself and returns false. */
    bool (*parse_names)(server_request *request);

    /* The event loop sets these. */
    const server_namespace *target_namespace;
    request_dispatcher *dispatcher;
    metrics_shard *metrics;
    int completion_pipe; /* a worker writes the request's address to it after `complete` */
    int64_t start_ns;
    bool is_authenticated;

    batcher *queue; /* chosen by request_try_complete() */
    batch_request queue_node;
    int64_t enqueued_ns;
};

typedef struct {
    const server_metrics *metrics;
    size_t max_workers_per_queue;
    size_t max_concurrent_writes;
    int64_t queue_timeout_ms;
    void (*log_failure)(const char *message);
} dispatcher_options;

/* Starts the workers. Returns nullptr if memory or threads run out. */
[[nodiscard]] request_dispatcher *dispatcher_create(dispatcher_options options);

/* Accepts nullptr. Waits until the queues are empty. */
void dispatcher_free(request_dispatcher *dispatcher);

/* Completes the request and returns true if memory can answer it. Otherwise selects its queue. */
[[nodiscard]] bool request_try_complete(server_request *request);

/* Passes the request to the workers of its queue. If that is full, completes the request with a
 * failure and returns false. */
[[nodiscard]] bool request_enqueue(server_request *request);

/* Each logs a failure and completes the request with it. */
void request_fail(server_request *request, dibs_status status, const dibs_error *error);
void request_fail_overloaded(server_request *request);

/* Records the response's status code and the request's latency. */
void request_count_response(const server_request *request, unsigned code);

#endif
