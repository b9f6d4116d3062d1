/* Connects libmicrohttpd to the server. Each event loop drives a daemon of its own, because the
 * library's thread pool distributes connections unevenly, wakes a thread for each resumed request
 * instead of each batch, and has no hook for timeouts that cover a whole request. */
#include "http/http.h"

#include <stdlib.h>

#include "base/error.h"
#include "http/internal.h"

DEFINE_LIBRARY(mhd, MHD_FUNCTIONS, MHD_SONAME)

/* For the headers of a request and of its response. libmicrohttpd clears it after every request. */
static constexpr size_t CONNECTION_MEMORY_SIZE = 16 << 10;

typedef struct {
    http_protocol *protocol;
    struct MHD_Daemon *daemon;
    http_connection *new_connection; /* during MHD_add_connection(), until it is accepted */
    response_cache cache;
} http_handler;

/* libmicrohttpd's callbacks */

static void handle_connection_event(void *context, struct MHD_Connection *mhd_connection,
                                    void **socket_context,
                                    enum MHD_ConnectionNotificationCode event) {
    http_handler *const handler = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        handler->new_connection->mhd_connection = mhd_connection;
        *socket_context = handler->new_connection;
        handler->new_connection = nullptr;
        return;
    }
    http_connection *const connection = *socket_context;
    buffer_free(&connection->request_body);
    buffer_free(&connection->response_body);
    connection_free(&connection->base);
}

static void *handle_request_line(void *, const char *target,
                                 struct MHD_Connection *mhd_connection) {
    http_connection *const connection =
        mhd.MHD_get_connection_info(mhd_connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
            ->socket_context;
    connection_begin_request(&connection->base);
    http_begin_request(connection, target == nullptr ? "" : target);
    return connection;
}

/* A rejected request with a body gets its response immediately, and the connection then closes.
 * This and the next two return false to close it without a queued response. */
static bool handle_headers(http_connection *connection, const char *path, const char *method,
                           const char *version) {
    connection->base.entry.parsed_bytes +=
        mhd.MHD_get_connection_info(connection->mhd_connection,
                                    MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
            ->header_size;
    http_parse_headers(connection, path, method, version);
    connection->base.needs_linger =
        connection->response.status != 0 && connection->request.has_body;
    return !connection->base.needs_linger || http_queue_response(connection);
}

static bool handle_body_chunk(http_connection *connection, string_view chunk) {
    connection->base.entry.parsed_bytes += chunk.size;
    http_append_body(connection, chunk);
    connection->base.needs_linger = connection->response.status != 0;
    if (connection->base.needs_linger) {
        http_send_early_response(connection);
    }
    return !connection->base.needs_linger;
}

/* A request is queued only on the second call. If it were suspended on the first, libmicrohttpd
 * would resume by reading, and disconnect a client that has shut down its sending side. */
static bool dispatch_request(http_connection *connection) {
    server_request *const request = &connection->base.request;
    if (connection->response.status != 0) {
        return http_queue_response(connection);
    }
    if (request->queue == nullptr) {
        if (connection->request.route->parse_request != nullptr) {
            connection->request.route->parse_request(connection);
        }
        const bool has_response = connection->response.status != 0 || request_try_complete(request);
        return !has_response || http_queue_response(connection);
    }
    if (!connection_enqueue_request(&connection->base)) {
        return http_queue_response(connection);
    }
    mhd.MHD_suspend_connection(connection->mhd_connection);
    return true;
}

/* Called for the headers, for each chunk of the body, and then until a response is queued. */
static enum MHD_Result handle_request(void *, struct MHD_Connection *, const char *path,
                                      const char *method, const char *version, const char *chunk,
                                      size_t *chunk_size, void **request_context) {
    http_connection *const connection = *request_context;
    if (connection->base.entry.state == CONNECTION_CLOSED) {
        return MHD_NO;
    }
    bool stays_open = false;
    if (!connection->request.has_parsed_headers) {
        stays_open = handle_headers(connection, path, method, version);
    } else if (*chunk_size > 0) {
        stays_open = handle_body_chunk(connection, (string_view){chunk, *chunk_size});
        *chunk_size = 0;
    } else {
        stays_open = dispatch_request(connection);
    }
    return stays_open ? MHD_YES : MHD_NO;
}

static void handle_request_end(void *, struct MHD_Connection *, void **request_context,
                               enum MHD_RequestTerminationCode) {
    http_connection *const connection = *request_context;
    connection_entry *const entry = &connection->base.entry;
    if (connection->request.is_chunked) { /* libmicrohttpd does not report the framing's size */
        connection_entry_sync_parsed_bytes(entry);
    }
    /* Some clients send an extra CRLF after a body, which RFC 9112, section 2.2, says to ignore. */
    entry->optional_crlf_count += connection->request.has_body;
    http_reset_request(connection);
    connection_end_request(&connection->base);
}

/* The server's callbacks */

static void *create_handler(server_protocol *protocol, int *descriptor) {
    http_handler *const handler = calloc(1, sizeof *handler);
    if (handler == nullptr) {
        return nullptr;
    }
    handler->protocol = (http_protocol *)protocol;
    /* libmicrohttpd formats a Date only for a response that has none, which is one of its own. */
    const unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME;
    /* clang-format off */
    handler->daemon = mhd.MHD_start_daemon(flags, 0, NULL, NULL, handle_request, NULL,
        MHD_OPTION_NOTIFY_CONNECTION, handle_connection_event, handler,
        MHD_OPTION_URI_LOG_CALLBACK, handle_request_line, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, handle_request_end, NULL,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_SIZE,
        MHD_OPTION_CONNECTION_LIMIT, UINT_MAX,
        MHD_OPTION_END);
    /* clang-format on */
    if (handler->daemon == nullptr) {
        free(handler);
        return nullptr;
    }
    *descriptor = mhd.MHD_get_daemon_info(handler->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    return handler;
}

static void free_handler(void *context) {
    http_handler *const handler = context;
    mhd.MHD_stop_daemon(handler->daemon);
    response_cache_clear(&handler->cache);
    free(handler);
}

/* The daemon has no connection timeouts, so it reports a timeout only when it has work left. */
static bool has_pending_work(void *context) {
    const http_handler *const handler = context;
    MHD_UNSIGNED_LONG_LONG timeout_ms = 0;
    return mhd.MHD_get_timeout(handler->daemon, &timeout_ms) == MHD_YES;
}

static void run_handler(void *context, int64_t now_ns) {
    http_handler *const handler = context;
    response_cache_refresh(&handler->cache, now_ns);
    mhd.MHD_run(handler->daemon);
}

static void add_connection(void *context, server_connection *base) {
    http_handler *const handler = context;
    http_connection *const connection = (http_connection *)base;
    connection->protocol = handler->protocol;
    connection->cache = &handler->cache;
    handler->new_connection = connection;
    mhd.MHD_add_connection(handler->daemon, base->entry.socket, &base->peer.any, sizeof base->peer);
    if (handler->new_connection != nullptr) { /* it failed, and has closed the socket */
        connection_free(base);
    }
}

static void resume_connection(server_connection *connection) {
    mhd.MHD_resume_connection(((http_connection *)connection)->mhd_connection);
}

dibs_status http_create_protocol(server_protocol **out, const char *allowed_origins,
                                 dibs_error *error) {
    http_protocol *const protocol = calloc(1, sizeof *protocol);
    if (protocol == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    protocol->base = (server_protocol){
        .connection_size = sizeof(http_connection),
        .create_handler = create_handler,
        .free_handler = free_handler,
        .has_pending_work = has_pending_work,
        .run_handler = run_handler,
        .add_connection = add_connection,
        .resume_connection = resume_connection,
    };
    dibs_status status = cors_parse_policy(&protocol->cors, allowed_origins, error);
    if (status == DIBS_OK) {
        status = mhd_load(error);
    }
    if (status != DIBS_OK) {
        free(protocol);
        return status;
    }
    json_object_seed(0); /* jansson would seed itself on first use, racing between the loops */
    *out = &protocol->base;
    return DIBS_OK;
}

void http_free_protocol(server_protocol *protocol) {
    free(protocol);
}
