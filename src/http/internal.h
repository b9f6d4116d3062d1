/* What the files of this directory share. Each calls only those to its right:
 *
 *     http.c --> request.c --> routes.c --> response.c
 *                    +--> cors.c   +--> name_array.c */
#ifndef HTTP_INTERNAL_H
#define HTTP_INTERNAL_H

#include <jansson.h>
#include <microhttpd.h>

#include "base/library.h"
#include "server/event_loop.h"

#define MHD_FUNCTIONS(X)                                                                           \
    X(MHD_start_daemon)                                                                            \
    X(MHD_stop_daemon)                                                                             \
    X(MHD_get_daemon_info)                                                                         \
    X(MHD_get_timeout)                                                                             \
    X(MHD_run)                                                                                     \
    X(MHD_add_connection)                                                                          \
    X(MHD_get_connection_info)                                                                     \
    X(MHD_get_connection_values_n)                                                                 \
    X(MHD_suspend_connection)                                                                      \
    X(MHD_resume_connection)                                                                       \
    X(MHD_create_response_from_buffer)                                                             \
    X(MHD_add_response_header)                                                                     \
    X(MHD_queue_response)                                                                          \
    X(MHD_destroy_response)                                                                        \
    X(MHD_get_reason_phrase_for)

DECLARE_LIBRARY(mhd, MHD_FUNCTIONS);

#define JSON_TYPE "application/json"

constexpr size_t MAX_WRITE_BODY_SIZE = 8 << 10;
constexpr size_t MAX_BATCH_BODY_SIZE = 1 << 20;

/* HOST[:PORT], as in a Host header or an origin. */
typedef struct {
    string_view host; /* may be empty; an IPv6 address keeps its brackets */
    size_t port;
} uri_authority;

typedef struct {
    bool is_https;
    uri_authority authority;
} web_origin;

typedef struct {
    web_origin origins[64];
    size_t origin_count;
    bool allows_any_origin;
} cors_policy;

/* Shared by all event loops. */
typedef struct {
    server_protocol base;
    cors_policy cors;
    atomic_size_t reserved_body_bytes; /* of all large requests in progress */
} http_protocol;

constexpr size_t MAX_CACHED_BODY_SIZE = 127;

typedef struct {
    struct MHD_Response *response; /* nullptr, or it has the current Date and points to `body` */
    bool is_in_use;
    char body[MAX_CACHED_BODY_SIZE];
} cached_response;

/* What one event loop reuses between responses. Zeroed, it is empty. */
typedef struct {
    int64_t expires_ns; /* by clock_get_ns() */
    char date[sizeof "Sun, 06 Nov 1994 08:49:37 GMT"];
    cached_response responses[MAX_CACHED_BODY_SIZE + 1]; /* by body size */
} response_cache;

typedef struct http_connection http_connection;

typedef struct {
    const char *path;
    const char *method;
    /* Sets the operation's arguments from the complete request, or sets an error response. It is
     * nullptr if the event loop has nothing to parse. */
    void (*parse_request)(http_connection *connection);
    /* Sets the response for a result whose status is DIBS_OK, on any thread. */
    void (*format_result)(http_connection *connection, const server_result *result);
    size_t max_body_size;
    const char *content_type; /* of an asset */
    string_view content;
    dibs_action action; /* of a write */
    server_operation operation;
} http_route;

typedef struct {
    const http_route *route;
    size_t path_offset; /* after the scheme and the host, if the target has them */
    bool path_has_nul, has_parsed_headers, has_body, is_chunked, is_plain_text;
    const char *allowed_origin; /* the value of Access-Control-Allow-Origin, or nullptr */
    size_t reserved_body_bytes;

    /* The operation's arguments point into these, the body, or libmicrohttpd's memory. */
    json_t *document;
    struct name_batch *batch; /* from its parsing until the completion */
} http_request;

typedef struct {
    unsigned status; /* 0 until there is a response */
    unsigned retry_after_seconds;
    const char *content_type; /* nullptr if memory ran out, which closes the connection instead */
    const char *allowed_methods;
    const string_view *asset; /* the body, in place of `response_body` */
    cached_response *cached;  /* until it has been sent */
} http_response;

struct http_connection {
    server_connection base;
    http_protocol *protocol;
    response_cache *cache; /* only for the event loop's thread */
    struct MHD_Connection *mhd_connection;
    buffer request_body, response_body;
    http_request request;
    http_response response;
};

/* request.c. A function that rejects the request sets the response. */

/* `target` is not yet percent-decoded. */
void http_begin_request(http_connection *connection, const char *target);
void http_parse_headers(http_connection *connection, const char *path, const char *method,
                        const char *version);
void http_append_body(http_connection *connection, string_view chunk);

/* Prepares the connection for its next request. */
void http_reset_request(http_connection *connection);

/* routes.c */

/* Sets the route, the operation and its completion; or the response, if no route matches. */
void http_select_route(http_connection *connection, const char *path, const char *method);

/* response.c */

/* The body is `response_body`. `is_complete` is false if memory ran out while it was formatted. */
void http_set_response(http_connection *connection, unsigned status, const char *content_type,
                       bool is_complete);

/* Each sets an RFC 9457 problem document: with a formatted detail, for a write that the checker
 * rejected, and for an operation that failed. */
void http_set_problem(http_connection *connection, unsigned status, const char *format, ...)
    PRINTF_LIKE(3);
void http_set_rejection(http_connection *connection, dibs_name name, dibs_answer answer);
void http_set_failure(http_connection *connection, const server_result *result);

/* Passes the response to libmicrohttpd. Returns false if the connection must close. */
[[nodiscard]] bool http_queue_response(http_connection *connection);

/* Writes the response directly to the socket, which must then close. libmicrohttpd accepts no
 * response in the middle of a request's body. */
void http_send_early_response(http_connection *connection);

/* Does nothing until `now_ns`, a recent clock_get_ns(), reaches the wall clock's next second. */
void response_cache_refresh(response_cache *cache, int64_t now_ns);
void response_cache_clear(response_cache *cache);

/* cors.c */

/* Follows RFC 3986, without user information. An absent or empty port is `default_port`. */
[[nodiscard]] bool authority_parse(string_view text, size_t default_port, uri_authority *out);

/* As http_create_protocol() describes. `policy` is zeroed. */
[[nodiscard]] dibs_status cors_parse_policy(cors_policy *policy, const char *allowed_origins,
                                            dibs_error *error);

/* Returns the value of Access-Control-Allow-Origin, or nullptr. Only a listed origin is echoed. */
const char *cors_match_origin(const cors_policy *policy, const char *origin);

/* name_array.c */

/* `body` is UTF-8, followed by LIST_PADDING zeros. The names point into it, and escapes are decoded
 * in place. Returns DIBS_BAD_INPUT with the byte offset, DIBS_FULL if there are more than
 * `max_count` names, or DIBS_NO_MEMORY. */
[[nodiscard]] dibs_status name_array_parse(buffer *body, dibs_name *names, size_t max_count,
                                           size_t *count, dibs_error *error);

#endif
