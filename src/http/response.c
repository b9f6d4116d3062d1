/* Formats problem documents, on any thread, and sends responses, on the event loop's thread. */
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "formats/escape.h"
#include "http/internal.h"

static constexpr char ASSET_SECURITY_POLICY[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

void http_set_response(http_connection *connection, unsigned status, const char *content_type,
                       bool is_complete) {
    connection->response.status = status;
    connection->response.content_type = is_complete ? content_type : nullptr;
}

/* Problem documents */

/* A member of a JSON object. */
typedef struct {
    const char *key;
    string_view value;
} json_member;

static void set_problem(http_connection *connection, unsigned status, const json_member *members,
                        size_t member_count) {
    buffer *const out = &connection->response_body;
    char text[128];
    snprintf(text, sizeof text, "{\"type\":\"about:blank\",\"title\":\"%s\",\"status\":%u",
             mhd.MHD_get_reason_phrase_for(status), status);
    out->size = 0;
    bool is_written = buffer_append_string(out, text);
    for (size_t i = 0; is_written && i < member_count; i++) {
        snprintf(text, sizeof text, ",\"%s\":", members[i].key);
        is_written = buffer_append_string(out, text) && escape_json(out, members[i].value);
    }
    http_set_response(connection, status, "application/problem+json",
                      is_written && buffer_append_string(out, "}\n"));
}

void http_set_problem(http_connection *connection, unsigned status, const char *format, ...) {
    char detail[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    set_problem(connection, status, &(json_member){"detail", string_wrap(detail)}, 1);
}

void http_set_rejection(http_connection *connection, dibs_name name, dibs_answer answer) {
    static const char *const DETAILS[VERDICT_COUNT] = {
        [DIBS_TAKEN] = "the name is taken",
        [DIBS_RESERVED] = "the name is reserved",
        [DIBS_INVALID] = "the name is not valid",
        [DIBS_NOT_OWNER] = "the name is not this owner's",
    };
    const bool is_invalid = answer.verdict == DIBS_INVALID;
    const json_member members[] = {
        {"detail", string_wrap(DETAILS[answer.verdict])},
        {"result", string_wrap(dibs_verdict_text(answer.verdict))},
        {"name", name},
        {"reason", string_wrap(is_invalid ? dibs_reason_text(answer.reason) : "")},
    };
    set_problem(connection, is_invalid ? MHD_HTTP_UNPROCESSABLE_CONTENT : MHD_HTTP_CONFLICT,
                members, is_invalid ? 4 : 3);
}

void http_set_failure(http_connection *connection, const server_result *result) {
    const json_member members[] = {
        {"detail", string_wrap(result->error_message)},
        {"outcome",
         string_wrap(result->status == DIBS_OUTCOME_UNKNOWN ? "unknown" : "not_written")},
    };
    const bool is_write = connection->base.request.operation == OPERATION_WRITE;
    connection->response.retry_after_seconds = 1;
    set_problem(connection, MHD_HTTP_SERVICE_UNAVAILABLE, members, is_write ? 2 : 1);
}

/* Headers */

/* Headers go into `response`, or into `text` if that is nullptr. */
typedef struct {
    struct MHD_Response *response;
    buffer text;
} header_sink;

/* Omits the header if `value` is nullptr. */
static bool add_header(header_sink *sink, const char *name, const char *value) {
    if (value == nullptr) {
        return true;
    }
    if (sink->response != nullptr) {
        return mhd.MHD_add_response_header(sink->response, name, value) == MHD_YES;
    }
    return buffer_append_string(&sink->text, name) && buffer_append_string(&sink->text, ": ") &&
           buffer_append_string(&sink->text, value) && buffer_append_string(&sink->text, "\r\n");
}

static bool add_number_header(header_sink *sink, const char *name, size_t value) {
    char text[24];
    snprintf(text, sizeof text, "%zu", value);
    return add_header(sink, name, text);
}

static bool add_cors_headers(header_sink *sink, const http_connection *connection) {
    const http_response *const response = &connection->response;
    const bool is_preflight = response->status == MHD_HTTP_NO_CONTENT;
    return add_header(sink, "Access-Control-Allow-Origin", connection->request.allowed_origin) &&
           add_header(sink, "Access-Control-Expose-Headers", "Retry-After") &&
           (!is_preflight ||
            (add_header(sink, "Access-Control-Allow-Methods", response->allowed_methods) &&
             add_header(sink, "Access-Control-Allow-Headers", "Authorization, Content-Type")));
}

/* has_default_headers() must be false for a response that gets any of the conditional ones. */
static bool add_headers(header_sink *sink, const http_connection *connection, bool must_close) {
    const http_response *const response = &connection->response;
    const bool is_asset = response->asset != nullptr;
    return add_header(sink, "Date", connection->cache->date) &&
           add_header(sink, "Content-Type", response->content_type) &&
           add_header(sink, "Cache-Control", is_asset ? "max-age=300" : "no-store") &&
           add_header(sink, "Vary", is_asset ? "Origin" : nullptr) &&
           add_header(sink, "X-Content-Type-Options", "nosniff") &&
           add_header(sink, "Content-Security-Policy",
                      is_asset ? ASSET_SECURITY_POLICY : nullptr) &&
           add_header(sink, "Allow", response->allowed_methods) &&
           add_header(sink, "WWW-Authenticate",
                      response->status == MHD_HTTP_UNAUTHORIZED ? "Bearer" : nullptr) &&
           add_header(sink, "Connection", must_close ? "close" : nullptr) &&
           (response->retry_after_seconds == 0 ||
            add_number_header(sink, "Retry-After", response->retry_after_seconds)) &&
           (connection->request.allowed_origin == nullptr || add_cors_headers(sink, connection));
}

/* True for the successful JSON responses whose headers differ only in Date and Content-Length. */
static bool has_default_headers(const http_connection *connection, bool must_close) {
    return !must_close && connection->request.allowed_origin == nullptr &&
           connection->response.asset == nullptr &&
           strcmp(connection->response.content_type, JSON_TYPE) == 0;
}

/* The response cache. Building a response object and its headers costs more than the check itself,
 * so one is kept for each small body size until the Date changes. Only its body is overwritten. */

/* libmicrohttpd counts references, so a response that is being sent outlives this. */
void response_cache_clear(response_cache *cache) {
    for (size_t i = 0; i < COUNT_OF(cache->responses); i++) {
        if (cache->responses[i].response != nullptr) {
            mhd.MHD_destroy_response(cache->responses[i].response);
            cache->responses[i].response = nullptr;
        }
    }
}

void response_cache_refresh(response_cache *cache, int64_t now_ns) {
    if (now_ns < cache->expires_ns) {
        return;
    }
    response_cache_clear(cache);
    const struct timespec wall_time = clock_make_timespec(clock_get_wall_ns());
    struct tm utc;
    gmtime_r(&wall_time.tv_sec, &utc);
    /* The program stays in the C locale, whose day and month names are those of RFC 9110. */
    strftime(cache->date, sizeof cache->date, "%a, %d %b %Y %H:%M:%S GMT", &utc);
    cache->expires_ns = now_ns + NS_PER_SECOND - wall_time.tv_nsec;
}

/* Copies `body` into the entry for its size, which the connection holds until its request ends.
 * Returns nullptr if there is no such entry or another connection holds it. */
static cached_response *acquire_cached_response(http_connection *connection, string_view body) {
    if (body.size > MAX_CACHED_BODY_SIZE || connection->cache->responses[body.size].is_in_use) {
        return nullptr;
    }
    cached_response *const cached = &connection->cache->responses[body.size];
    cached->is_in_use = true;
    memcpy(cached->body, body.data, body.size);
    connection->response.cached = cached;
    return cached;
}

/* Sending */

/* Borrows `body`. Returns nullptr if memory runs out. */
static struct MHD_Response *create_response(const http_connection *connection, string_view body,
                                            bool must_close) {
    struct MHD_Response *const response =
        mhd.MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_PERSISTENT);
    if (response != nullptr &&
        !add_headers(&(header_sink){.response = response}, connection, must_close)) {
        mhd.MHD_destroy_response(response);
        return nullptr;
    }
    return response;
}

bool http_queue_response(http_connection *connection) {
    if (connection->response.content_type == nullptr) {
        return false;
    }
    const string_view body =
        connection->response.asset != nullptr
            ? *connection->response.asset
            : (string_view){connection->response_body.data, connection->response_body.size};
    const bool must_close = event_loop_is_stopping(connection->base.loop);
    cached_response *const cached = has_default_headers(connection, must_close)
                                        ? acquire_cached_response(connection, body)
                                        : nullptr;
    if (cached != nullptr && cached->response == nullptr) {
        cached->response =
            create_response(connection, (string_view){cached->body, body.size}, must_close);
    }
    struct MHD_Response *const response =
        cached != nullptr ? cached->response : create_response(connection, body, must_close);
    if (response == nullptr) {
        return false;
    }
    const unsigned status = connection->response.status;
    const bool is_queued =
        mhd.MHD_queue_response(connection->mhd_connection, status, response) == MHD_YES;
    if (cached == nullptr) {
        mhd.MHD_destroy_response(response);
    }
    request_count_response(&connection->base.request, status);
    return is_queued;
}

void http_send_early_response(http_connection *connection) {
    const buffer *const body = &connection->response_body;
    const unsigned status = connection->response.status;
    char status_line[64];
    snprintf(status_line, sizeof status_line, "HTTP/1.1 %u %s\r\n", status,
             mhd.MHD_get_reason_phrase_for(status));
    header_sink sink = {};
    if (connection->response.content_type != nullptr &&
        buffer_append_string(&sink.text, status_line) && add_headers(&sink, connection, true) &&
        add_number_header(&sink, "Content-Length", body->size) &&
        buffer_append_string(&sink.text, "\r\n") &&
        buffer_append(&sink.text, body->data, body->size)) {
        send(connection->base.entry.socket, sink.text.data, sink.text.size, MSG_NOSIGNAL);
        request_count_response(&connection->base.request, status);
    }
    buffer_free(&sink.text);
}
