/* The routes. Each parses a request into the arguments of an operation, and formats its result. */
#include <stdlib.h>

#include "base/error.h"
#include "base/utf8.h"
#include "checker/checker.h"
#include "formats/escape.h"
#include "formats/json.h"
#include "formats/reader.h"
#include "formats/results.h"
#include "http/internal.h"

static constexpr size_t MAX_BATCH_NAMES = 10000;
static constexpr int MAX_HOLD_SECONDS = 365 * 24 * 60 * 60;
static constexpr size_t TYPICAL_RESULT_OVERHEAD = 32; /* the bytes of a result besides its name */

static void set_parse_error(http_connection *connection, dibs_status status,
                            const dibs_error *error) {
    if (status == DIBS_BAD_INPUT) {
        http_set_problem(connection, MHD_HTTP_BAD_REQUEST, "%s", error->message);
    } else {
        request_fail(&connection->base.request, status, error);
    }
}

/* GET /v1/check */

typedef struct {
    string_view name, suggest;
    bool has_duplicate;
} check_query;

/* Unknown parameters are ignored, since they can be other form fields, or defeat a cache. */
static enum MHD_Result collect_parameter(void *context, enum MHD_ValueKind, const char *key_data,
                                         size_t key_size, const char *value_data,
                                         size_t value_size) {
    check_query *const query = context;
    const string_view key = {key_data, key_size};
    const bool is_name = string_equals(key, string_wrap("name"));
    if (is_name || string_equals(key, string_wrap("suggest"))) {
        string_view *const value = is_name ? &query->name : &query->suggest;
        query->has_duplicate |= value->data != nullptr;
        *value = (string_view){value_data == nullptr ? "" : value_data, value_size};
    }
    return MHD_YES;
}

static void parse_check(http_connection *connection) {
    request_arguments *const arguments = &connection->base.request.arguments;
    check_query query = {};
    mhd.MHD_get_connection_values_n(connection->mhd_connection, MHD_GET_ARGUMENT_KIND,
                                    collect_parameter, &query);
    arguments->name = query.name;
    if (query.name.data == nullptr) {
        http_set_problem(connection, MHD_HTTP_BAD_REQUEST, "the parameter name is missing");
    } else if (query.has_duplicate) {
        http_set_problem(connection, MHD_HTTP_BAD_REQUEST, "a parameter is given twice");
    } else if (!utf8_is_text(query.name)) {
        http_set_problem(connection, MHD_HTTP_BAD_REQUEST,
                         "the name is not UTF-8 text, or contains %%00");
    } else if (query.suggest.data != nullptr &&
               !string_parse_number(query.suggest, MAX_SUGGESTIONS, &arguments->max_suggestions)) {
        http_set_problem(connection, MHD_HTTP_BAD_REQUEST, "suggest must be a number from 0 to %zu",
                         MAX_SUGGESTIONS);
    }
}

static bool append_suggestions(buffer *out, const dibs_text *suggestions, size_t count) {
    bool is_written = buffer_append_string(out, ",\"suggestions\":[");
    for (size_t i = 0; is_written && i < count; i++) {
        is_written = (i == 0 || buffer_append_string(out, ",")) &&
                     escape_json(out, (dibs_name){suggestions[i].data, suggestions[i].size});
    }
    return is_written && buffer_append_string(out, "]");
}

/* The stage reveals names that are held or were released, so anonymous clients do not get it. */
static void format_check(http_connection *connection, const server_result *result) {
    const server_request *const request = &connection->base.request;
    buffer *const out = &connection->response_body;
    const char *const stage =
        result->answers->asked_store ? ",\"stage\":\"store\"}\n" : ",\"stage\":\"index\"}\n";
    const bool is_written =
        results_write(out, RESULTS_JSON, request->arguments.name, *result->answers);
    out->size -= is_written ? strlen("}\n") : 0; /* more members follow */
    http_set_response(
        connection, MHD_HTTP_OK, JSON_TYPE,
        is_written &&
            (result->suggestions == nullptr ||
             append_suggestions(out, result->suggestions, result->suggestion_count)) &&
            buffer_append_string(out, request->is_authenticated ? stage : "}\n"));
}

/* POST /v1/check */

/* The storage of the names: `lines` for a plain text body, and `names` for JSON. */
typedef struct name_batch {
    list_block lines;
    dibs_name names[];
} name_batch;

static void free_batch(http_request *request) {
    if (request->batch != nullptr) {
        block_free(&request->batch->lines);
        free(request->batch);
        request->batch = nullptr;
    }
}

/* Returns the number, from 1, of the first line that is not UTF-8 text. */
static size_t find_invalid_line(string_view body) {
    size_t line = 1;
    for (const char *end = nullptr; (end = memchr(body.data, '\n', body.size)) != nullptr; line++) {
        const size_t size = (size_t)(end - body.data);
        if (!utf8_is_text((string_view){body.data, size})) {
            break;
        }
        body = string_skip(body, size + 1);
    }
    return line;
}

/* Returns DIBS_FULL if there are more than MAX_BATCH_NAMES names. */
static dibs_status parse_batch_body(http_connection *connection, dibs_error *error) {
    request_arguments *const arguments = &connection->base.request.arguments;
    buffer *const body = &connection->request_body;
    const bool is_json = !connection->request.is_plain_text;
    const size_t capacity =
        is_json ? size_min(body->size / strlen("\"\",") + 1, MAX_BATCH_NAMES) : 0;
    name_batch *const batch = malloc(sizeof *batch + capacity * sizeof *batch->names);
    if (batch == nullptr || !buffer_reserve(body, LIST_PADDING)) {
        free(batch);
        return FAIL_NO_MEMORY(error);
    }
    batch->lines = (list_block){};
    connection->request.batch = batch;
    memset(body->data + body->size, 0, LIST_PADDING);
    const string_view text = {body->data, body->size};
    if (!utf8_is_text(text)) {
        return FAIL(error, DIBS_BAD_INPUT, "line %zu is not UTF-8 text", find_invalid_line(text));
    }
    if (is_json) {
        arguments->names = batch->names;
        return name_array_parse(body, batch->names, capacity, &arguments->name_count, error);
    }
    if (!list_parse_plain_text(&batch->lines, text)) {
        return FAIL_NO_MEMORY(error);
    }
    arguments->names = batch->lines.names;
    arguments->name_count = batch->lines.count;
    return batch->lines.count > MAX_BATCH_NAMES ? DIBS_FULL : DIBS_OK;
}

static bool parse_batch_on_worker(server_request *request) {
    http_connection *const connection = (http_connection *)request;
    dibs_error error;
    const dibs_status status = parse_batch_body(connection, &error);
    if (status == DIBS_OK) {
        return true;
    }
    free_batch(&connection->request);
    if (status == DIBS_FULL) {
        http_set_problem(connection, MHD_HTTP_CONTENT_TOO_LARGE, "a batch has at most %zu names",
                         MAX_BATCH_NAMES);
    } else {
        set_parse_error(connection, status, &error);
    }
    return false;
}

/* Turns JSON lines into the items of an array. A line break within a name is escaped. */
static void join_lines(buffer *out) {
    char *const text = out->data;
    const size_t size = out->size;
    for (size_t i = 0; i < size; i++) {
        text[i] = (char)(text[i] == '\n' ? ',' : text[i]);
    }
    out->size -= text[size - 1] == ',';
}

static void format_batch(http_connection *connection, const server_result *result) {
    const request_arguments *const arguments = &connection->base.request.arguments;
    buffer *const out = &connection->response_body;
    const bool is_json = !connection->request.is_plain_text;
    bool is_written = buffer_reserve(out, connection->request_body.size +
                                              arguments->name_count * TYPICAL_RESULT_OVERHEAD) &&
                      (!is_json || buffer_append_string(out, "{\"results\":[")) &&
                      results_write_many(out, is_json ? RESULTS_JSON : RESULTS_TEXT,
                                         arguments->names, result->answers, arguments->name_count);
    if (is_written && is_json) {
        join_lines(out);
        is_written = buffer_append_string(out, "]}\n");
    }
    if (is_written) {
        http_set_response(connection, MHD_HTTP_OK,
                          is_json ? JSON_TYPE : "text/plain; charset=utf-8", true);
    } else {
        http_set_failure(connection, &(server_result){.status = DIBS_NO_MEMORY,
                                                      .error_message = "out of memory"});
    }
}

/* POST /v1/claim, /v1/hold, /v1/release and /v1/rename */

static dibs_status parse_string_member(const char *key, const json_t *value, string_view *text,
                                       dibs_error *error) {
    *text = (string_view){json_string_value(value), json_string_length(value)};
    return json_is_string(value) ? DIBS_OK
                                 : FAIL(error, DIBS_BAD_INPUT, "%s must be a string", key);
}

static dibs_status parse_seconds(const json_t *value, int64_t *hold_ms, dibs_error *error) {
    const json_int_t seconds = json_integer_value(value);
    if (seconds < 1 || seconds > MAX_HOLD_SECONDS) {
        return FAIL(error, DIBS_BAD_INPUT, "seconds must be a whole number from 1 to %d",
                    MAX_HOLD_SECONDS);
    }
    *hold_ms = seconds * 1000;
    return DIBS_OK;
}

/* An unknown member is rejected: a misspelled "owner" would claim the name without an owner. */
static dibs_status parse_member(dibs_request *write, const char *key, const json_t *value,
                                dibs_error *error) {
    if (strcmp(key, "name") == 0) {
        return parse_string_member(key, value, &write->name, error);
    }
    if (strcmp(key, "owner") == 0) {
        return parse_string_member(key, value, &write->owner, error);
    }
    if (strcmp(key, "to") == 0 && write->action == DIBS_RENAME) {
        return parse_string_member(key, value, &write->new_name, error);
    }
    if (strcmp(key, "seconds") == 0 && write->action == DIBS_HOLD) {
        return parse_seconds(value, &write->hold_ms, error);
    }
    return FAIL(error, DIBS_BAD_INPUT, "this route takes no member \"%.40s\"", key);
}

static dibs_status parse_document(const buffer *body, json_t **document, dibs_error *error) {
    const string_view text = {body->size == 0 ? "" : body->data, body->size};
    const size_t bom_size = string_get_bom_size(text);
    json_error_t json_error;
    if (!json_parse(string_skip(text, bom_size), JSON_REJECT_DUPLICATES, document, &json_error)) {
        return FAIL_NO_MEMORY(error);
    }
    if (*document == nullptr) {
        return FAIL(error, DIBS_BAD_INPUT, "byte %zu: %s", bom_size + (size_t)json_error.position,
                    json_error_code(&json_error) == json_error_null_character
                        ? "a string contains \\u0000"
                        : json_error.text);
    }
    return DIBS_OK;
}

static dibs_status parse_members(dibs_request *write, json_t *document, dibs_error *error) {
    const char *key = nullptr;
    json_t *value = nullptr;
    json_object_foreach(document, key, value) {
        RETURN_IF_ERROR(parse_member(write, key, value, error));
    }
    if (write->name.data == nullptr) {
        return FAIL(error, DIBS_BAD_INPUT, "the body must be a JSON object with a \"name\"");
    }
    if (write->action == DIBS_RENAME && write->new_name.data == nullptr) {
        return FAIL(error, DIBS_BAD_INPUT, "a rename needs the new name as \"to\"");
    }
    return checker_validate_request(write, error) == DIBS_OK ? DIBS_OK : DIBS_BAD_INPUT;
}

static void parse_write(http_connection *connection) {
    http_request *const request = &connection->request;
    dibs_request *const write = &connection->base.request.arguments.write;
    write->action = request->route->action;
    dibs_error error;
    dibs_status status = parse_document(&connection->request_body, &request->document, &error);
    if (status == DIBS_OK) {
        status = parse_members(write, request->document, &error);
    }
    if (status != DIBS_OK) {
        set_parse_error(connection, status, &error);
    }
}

static void format_write(http_connection *connection, const server_result *result) {
    const dibs_request *const write = &connection->base.request.arguments.write;
    const dibs_answer answer = *result->answers;
    const bool is_about_new_name = write->action == DIBS_RENAME && answer.verdict != DIBS_NOT_OWNER;
    const dibs_name name = is_about_new_name ? write->new_name : write->name;
    const bool is_granted = answer.verdict == DIBS_CLAIMED || answer.verdict == DIBS_HELD;
    if (is_granted || answer.verdict == DIBS_RELEASED || answer.verdict == DIBS_RENAMED) {
        http_set_response(connection, is_granted && answer.changed ? MHD_HTTP_CREATED : MHD_HTTP_OK,
                          JSON_TYPE,
                          results_write(&connection->response_body, RESULTS_JSON, name, answer));
    } else {
        http_set_rejection(connection, name, answer);
    }
}

/* GET /healthz, /readyz and /metrics */

static void format_health(http_connection *connection, const server_result *) {
    http_set_response(connection, MHD_HTTP_OK, JSON_TYPE,
                      buffer_append_string(&connection->response_body, "{\"status\":\"ok\"}\n"));
}

static void reject_if_stopping(http_connection *connection) {
    if (event_loop_is_stopping(connection->base.loop)) {
        http_set_problem(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "the server is stopping");
    }
}

static void format_readiness(http_connection *connection, const server_result *) {
    http_set_response(connection, MHD_HTTP_OK, JSON_TYPE,
                      buffer_append_string(&connection->response_body, "{\"status\":\"ready\"}\n"));
}

/* Prometheus's rate() and increase() miss the first increment of a series that does not start at
 * zero, so every code that a route can return is exported from the start. */
static void format_metrics(http_connection *connection, const server_result *result) {
    static constexpr bool ROUTE_CODES[RESPONSE_CODE_COUNT] = {
        [200] = true, [201] = true, [204] = true, [400] = true, [401] = true,
        [404] = true, [405] = true, [409] = true, [413] = true, [415] = true,
        [422] = true, [429] = true, [503] = true,
    };
    http_set_response(
        connection, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
        metrics_write(&connection->response_body, result->metrics, "http", ROUTE_CODES));
}

/* The assets of web/ */

static const unsigned char INDEX_HTML[] = {
#embed "../../web/index.html"
};
static const unsigned char PAGE_CSS[] = {
#embed "../../web/page.css"
};
static const unsigned char PAGE_JS[] = {
#embed "../../web/page.js"
};
static const unsigned char DIBS_JS[] = {
#embed "../../web/dibs.js"
};
static const unsigned char ICON_SVG[] = {
#embed "../../web/icon.svg"
};
static const unsigned char OPENAPI_JSON[] = {
#embed "../../web/openapi.json"
};

static void format_asset(http_connection *connection, const server_result *) {
    const http_route *const route = connection->request.route;
    connection->response.asset = &route->content;
    http_set_response(connection, MHD_HTTP_OK, route->content_type, true);
}

/* Routing */

#define WRITE_ROUTE(write_action)                                                                  \
    parse_write, format_write, MAX_WRITE_BODY_SIZE, .action = (write_action),                      \
        .operation = OPERATION_WRITE
#define ASSET_ROUTE(bytes, type)                                                                   \
    .format_result = format_asset, .content_type = (type),                                         \
    .content = {(const char *)(bytes), sizeof(bytes)}

static const http_route ROUTES[] = {
    {"/v1/check", "GET", parse_check, format_check, .operation = OPERATION_CHECK},
    {"/v1/check", "POST", nullptr, format_batch, MAX_BATCH_BODY_SIZE,
     .operation = OPERATION_CHECK_MANY},
    {"/v1/claim", "POST", WRITE_ROUTE(DIBS_CLAIM)},
    {"/v1/hold", "POST", WRITE_ROUTE(DIBS_HOLD)},
    {"/v1/release", "POST", WRITE_ROUTE(DIBS_RELEASE)},
    {"/v1/rename", "POST", WRITE_ROUTE(DIBS_RENAME)},
    {"/healthz", "GET", nullptr, format_health, .operation = OPERATION_NONE},
    {"/readyz", "GET", reject_if_stopping, format_readiness, .operation = OPERATION_PROBE_STORE},
    {"/metrics", "GET", nullptr, format_metrics, .operation = OPERATION_READ_METRICS},
    {"/", "GET", ASSET_ROUTE(INDEX_HTML, "text/html; charset=utf-8")},
    {"/page.css", "GET", ASSET_ROUTE(PAGE_CSS, "text/css; charset=utf-8")},
    {"/page.js", "GET", ASSET_ROUTE(PAGE_JS, "text/javascript; charset=utf-8")},
    {"/dibs.js", "GET", ASSET_ROUTE(DIBS_JS, "text/javascript; charset=utf-8")},
    {"/icon.svg", "GET", ASSET_ROUTE(ICON_SVG, "image/svg+xml")},
    {"/openapi.json", "GET", ASSET_ROUTE(OPENAPI_JSON, JSON_TYPE)},
};

static const http_route *find_route(const char *path, const char *method) {
    for (const http_route *route = ROUTES; route < ROUTES + COUNT_OF(ROUTES); route++) {
        if (strcmp(route->path, path) == 0 && strcmp(route->method, method) == 0) {
            return route;
        }
    }
    return nullptr;
}

/* Returns nullptr if no route has the path. */
static const char *get_allowed_methods(const char *path) {
    const bool allows_post = find_route(path, "POST") != nullptr;
    if (find_route(path, "GET") != nullptr) {
        return allows_post ? "GET, HEAD, POST, OPTIONS" : "GET, HEAD, OPTIONS";
    }
    return allows_post ? "POST, OPTIONS" : nullptr;
}

static void complete_request(server_request *request, const server_result *result) {
    http_connection *const connection = (http_connection *)request;
    if (result->status == DIBS_OK) {
        connection->request.route->format_result(connection, result);
    } else {
        http_set_failure(connection, result);
    }
    free_batch(&connection->request);
}

void http_select_route(http_connection *connection, const char *path, const char *method) {
    const http_route *const route = find_route(path, strcmp(method, "HEAD") == 0 ? "GET" : method);
    if (route != nullptr) {
        connection->request.route = route;
        connection->base.request.operation = route->operation;
        connection->base.request.parse_names = parse_batch_on_worker;
        connection->base.request.complete = complete_request;
        return;
    }
    const char *const allowed_methods = get_allowed_methods(path);
    connection->response.allowed_methods = allowed_methods;
    if (allowed_methods == nullptr) {
        http_set_problem(connection, MHD_HTTP_NOT_FOUND,
                         "there is no such route; see /openapi.json");
    } else if (strcmp(method, "OPTIONS") == 0) {
        http_set_response(connection, MHD_HTTP_NO_CONTENT, "text/plain", true);
    } else {
        http_set_problem(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "this route takes %s",
                         allowed_methods);
    }
}
