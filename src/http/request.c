/* Parses a request's target and headers, authorizes it, and receives its body. */
#include "base/clock.h"
#include "http/internal.h"

static constexpr size_t MAX_TOTAL_BODY_SIZE = 128 << 20; /* of all requests in progress */
static constexpr size_t MAX_IDLE_BUFFER_CAPACITY = 1024;

/* The `data` of an absent header is nullptr. */
typedef struct {
    const server_connection *connection;
    string_view host, authorization, origin, content_type, content_length, transfer_encoding;
    bool is_compressed, has_duplicate_host, has_duplicate_framing;
    ip_address client;
} request_headers;

/* A host with a percent escape is not skipped, since decoding it moves the path. */
static size_t find_path_offset(const char *target) {
    const string_view scheme = {target, strcspn(target, ":")};
    string_view rest = string_wrap(target + scheme.size);
    if ((!string_is_keyword(scheme, "http") && !string_is_keyword(scheme, "https")) ||
        !string_consume_prefix(&rest, "://")) {
        return 0;
    }
    const char *const path = rest.data + strcspn(rest.data, "/?%");
    return *path == '%' ? 0 : (size_t)(path - target);
}

void http_begin_request(http_connection *connection, const char *target) {
    connection->request.path_offset = target[0] == '/' ? 0 : find_path_offset(target);
    /* libmicrohttpd would decode it, which truncates the path. */
    connection->request.path_has_nul =
        string_contains((string_view){target, strcspn(target, "?")}, "%00");
}

/* Headers */

static enum MHD_Result collect_header(void *context, enum MHD_ValueKind, const char *key_data,
                                      size_t key_size, const char *value_data, size_t value_size) {
    request_headers *const headers = context;
    const string_view key = {key_data, key_size};
    const string_view value = {value_data, value_size};
    if (string_is_keyword(key, "Host")) {
        headers->has_duplicate_host |= headers->host.data != nullptr;
        headers->host = value;
    } else if (string_is_keyword(key, "Authorization")) {
        headers->authorization = value;
    } else if (string_is_keyword(key, "Origin")) {
        headers->origin = value;
    } else if (string_is_keyword(key, "Content-Type")) {
        headers->content_type = value;
    } else if (string_is_keyword(key, "Content-Encoding")) {
        headers->is_compressed = !string_is_keyword(value, "identity");
    } else if (string_is_keyword(key, "X-Forwarded-For")) {
        authorizer_resolve_client(headers->connection->authorizer,
                                  endpoint_get_address(&headers->connection->peer), value,
                                  &headers->client);
    } else if (string_is_keyword(key, "Content-Length") ||
               string_is_keyword(key, "Transfer-Encoding")) {
        headers->has_duplicate_framing |=
            headers->content_length.data != nullptr || headers->transfer_encoding.data != nullptr;
        *(string_is_keyword(key, "Content-Length") ? &headers->content_length
                                                   : &headers->transfer_encoding) = value;
    }
    return MHD_YES;
}

/* Returns the violation of RFC 9112, section 3.2, or nullptr. */
static const char *validate_host(const request_headers *headers, const char *version) {
    if (headers->host.data == nullptr) {
        return strcmp(version, MHD_HTTP_VERSION_1_0) == 0 ? nullptr
                                                          : "HTTP/1.1 requires a Host header";
    }
    if (headers->has_duplicate_host) {
        return "the request has more than one Host header";
    }
    uri_authority authority;
    return authority_parse(string_trim(headers->host), 0, &authority)
               ? nullptr
               : "the Host header is not of the form HOST[:PORT]";
}

/* Credentials of a scheme other than Bearer are ignored, since they are for a reverse proxy. */
static void authorize_request(http_connection *connection, const request_headers *headers) {
    static const char *const DENIAL_MESSAGES[] = {
        [ACCESS_WRONG_TOKEN] = "the token is wrong",
        [ACCESS_TOKEN_REQUIRED] = "this route needs Authorization: Bearer TOKEN",
        [ACCESS_ANONYMOUS_DISABLED] = "checks without the token are off",
    };
    client_credentials credentials = {.address = headers->client};
    string_view rest = headers->authorization;
    if (rest.data != nullptr && string_is_keyword(string_split_next(&rest, ' '), "Bearer")) {
        credentials.has_token = true;
        credentials.token = string_trim(rest);
    }
    int64_t retry_after_ns = 0;
    const access_decision decision =
        connection_authorize_request(&connection->base, &credentials, &retry_after_ns);
    if (decision == ACCESS_RATE_LIMITED) {
        const unsigned seconds = (unsigned)divide_up((size_t)retry_after_ns, NS_PER_SECOND);
        connection->response.retry_after_seconds = seconds;
        http_set_problem(connection, MHD_HTTP_TOO_MANY_REQUESTS,
                         "too many checks; try again in %u s", seconds);
    } else if (DENIAL_MESSAGES[decision] != nullptr) {
        http_set_problem(connection, MHD_HTTP_UNAUTHORIZED, "%s", DENIAL_MESSAGES[decision]);
    }
}

/* The form type counts as JSON, since `curl -d` sends it with any data. */
static void parse_content_type(http_connection *connection, const request_headers *headers) {
    string_view rest =
        headers->content_type.data == nullptr ? string_wrap(JSON_TYPE) : headers->content_type;
    const string_view type = string_split_next(&rest, ';');
    const bool accepts_text = connection->request.route->operation == OPERATION_CHECK_MANY;
    connection->request.is_plain_text = accepts_text && string_is_keyword(type, "text/plain");
    if (headers->is_compressed ||
        (!connection->request.is_plain_text && !string_is_keyword(type, JSON_TYPE) &&
         !string_is_keyword(type, "application/x-www-form-urlencoded"))) {
        http_set_problem(connection, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                         "the body must be uncompressed %s",
                         accepts_text ? JSON_TYPE " or text/plain" : JSON_TYPE);
    }
}

static void reject_large_body(http_connection *connection) {
    http_set_problem(connection, MHD_HTTP_CONTENT_TOO_LARGE,
                     "this route takes a body of at most %zu bytes",
                     connection->request.route->max_body_size);
}

static void admit_body(http_connection *connection, const request_headers *headers,
                       size_t content_length) {
    const size_t max_size = connection->request.route->max_body_size;
    const size_t size = connection->request.is_chunked ? max_size : content_length;
    if (size > max_size) {
        reject_large_body(connection);
    } else if (max_size > 0) {
        parse_content_type(connection, headers);
    }
    /* The connection limit bounds the total size of smaller bodies. */
    if (connection->response.status == 0 && size > MAX_WRITE_BODY_SIZE) {
        connection->request.reserved_body_bytes = size;
        if (atomic_fetch_add(&connection->protocol->reserved_body_bytes, size) + size >
            MAX_TOTAL_BODY_SIZE) {
            request_fail_overloaded(&connection->base.request);
        }
    }
}

void http_parse_headers(http_connection *connection, const char *path, const char *method,
                        const char *version) {
    http_request *const request = &connection->request;
    request_headers headers = {.connection = &connection->base,
                               .client = endpoint_get_address(&connection->base.peer)};
    mhd.MHD_get_connection_values_n(connection->mhd_connection, MHD_HEADER_KIND, collect_header,
                                    &headers);
    size_t content_length = 0;
    if (headers.content_length.data != nullptr &&
        !string_parse_number(headers.content_length, MAX_BATCH_BODY_SIZE, &content_length)) {
        content_length = SIZE_MAX;
    }
    request->has_parsed_headers = true;
    request->is_chunked = headers.transfer_encoding.data != nullptr;
    request->has_body = content_length > 0 || request->is_chunked || headers.has_duplicate_framing;
    if (headers.origin.size > 0) {
        request->allowed_origin =
            cors_match_origin(&connection->protocol->cors, headers.origin.data);
    }

    const char *problem = validate_host(&headers, version);
    if (headers.has_duplicate_framing ||
        (request->is_chunked && !string_is_keyword(headers.transfer_encoding, "chunked"))) {
        /* A proxy and libmicrohttpd could disagree on where such a body ends. */
        problem = "a body needs one Content-Length, or chunks";
    } else if (problem == nullptr && request->path_has_nul) {
        problem = "the path contains %00";
    }
    if (problem != nullptr) {
        http_set_problem(connection, MHD_HTTP_BAD_REQUEST, "%s", problem);
        return;
    }
    path += request->path_offset;
    http_select_route(connection, path[0] == '\0' ? "/" : path, method);
    if (connection->response.status == 0) {
        authorize_request(connection, &headers);
    }
    if (connection->response.status == 0) {
        admit_body(connection, &headers, content_length);
    }
}

/* The body */

void http_append_body(http_connection *connection, string_view chunk) {
    buffer *const body = &connection->request_body;
    const size_t capacity = size_max(connection->request.reserved_body_bytes, body->size);
    if (body->size + chunk.size > connection->request.route->max_body_size) {
        reject_large_body(connection);
    } else if (!buffer_reserve(body, capacity - body->size) ||
               !buffer_append(body, chunk.data, chunk.size)) {
        request_fail_overloaded(&connection->base.request);
    }
}

static void reset_buffer(buffer *bytes) {
    bytes->size = 0;
    if (bytes->capacity > MAX_IDLE_BUFFER_CAPACITY) {
        buffer_free(bytes);
    }
}

void http_reset_request(http_connection *connection) {
    http_request *const request = &connection->request;
    if (request->reserved_body_bytes > 0) {
        connection->protocol->reserved_body_bytes -= request->reserved_body_bytes;
    }
    if (connection->response.cached != nullptr) {
        connection->response.cached->is_in_use = false;
    }
    json_decref(request->document);
    reset_buffer(&connection->request_body);
    reset_buffer(&connection->response_body);
    *request = (http_request){};
    connection->response = (http_response){};
}
