#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/machine.h"
#include "base/string_view.h"
#include "checker/checker.h"
#include "cli/common.h"
#include "cli/output.h"
#include "http/http.h"
#include "server/server.h"

static constexpr uint64_t MAX_THREADS = 256;
static constexpr uint64_t MAX_DEFAULT_THREADS = 16;
static constexpr uint64_t MAX_RATE = 100000000;
static constexpr uint64_t MAX_DURATION_MS = 24 * 60 * 60 * 1000;

static void log_failure(const char *text) {
    output_diagnostic("requests are getting 503: %s", text);
}

static server_options options = {
    .listen_address = "127.0.0.1:8080",
    .anonymous_checks_per_minute = 300,
    .anonymous_burst_size = 60,
    .max_connections = 16384,
    .idle_timeout_ms = 75000,
    .request_timeout_ms = 10000,
    .queue_timeout_ms = 5000,
    .log_failure = log_failure,
};
static dibs_options store_options;
static int64_t max_stale_ms;
static const char *allowed_origins;
static const char *token_path;
static int stop_event;

static void resolve_options(void) {
    if (options.thread_count == 0) {
        options.thread_count = size_min(machine_get_core_count(), MAX_DEFAULT_THREADS);
    }
    store_options.max_stale_ms = (uint32_t)max_stale_ms;
    store_options.timeout_ms = (uint32_t)options.queue_timeout_ms;
}

static dibs_status validate_rate_options(invocation *call) {
    const bool sets_rate = options.anonymous_checks_per_minute > 0 &&
                           options_is_given(&call->options, "anonymous-rate");
    if ((sets_rate || options_is_given(&call->options, "anonymous-burst")) &&
        !server_allows_anonymous_checks(&options, call->checker)) {
        return FAIL(&call->error, DIBS_BAD_ARGUMENT,
                    "--anonymous-%s has no effect: every check needs the token under %s",
                    sets_rate ? "rate" : "burst",
                    options.anonymous_checks_per_minute > 0 ? "the email rule"
                                                            : "--anonymous-rate 0");
    }
    return DIBS_OK;
}

/* Leaves the token empty if neither --token-file nor $DIBS_TOKEN is set. */
static dibs_status read_configured_token(bearer_token *token, dibs_error *error) {
    const char *const text = getenv("DIBS_TOKEN");
    dibs_status status = DIBS_OK;
    if (token_path != nullptr) {
        status = token_read(token, token_path, error);
    } else if (text != nullptr && text[0] != '\0') {
        status = token_parse(token, string_wrap(text), error);
        if (status != DIBS_OK) {
            error_add_prefix(error, "$DIBS_TOKEN");
        }
    }
    return status;
}

static dibs_status read_default_token(invocation *call, bearer_token *token) {
    static char path[PATH_MAX + sizeof ".token"];
    const char *const store_path = store_get_sidecar_path(checker_get_store(call->checker));
    snprintf(path, sizeof path, "%s.token", store_path != nullptr ? store_path : "dibs");
    token_path = path;
    return token_read_or_create(token, path, &call->error);
}

static void request_stop(int) {
    eventfd_write(stop_event, 1);
}

/* A second signal of the same kind terminates the process immediately. */
static dibs_status install_signal_handlers(dibs_error *error) {
    stop_event = eventfd(0, EFD_CLOEXEC);
    if (stop_event < 0) {
        return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot wait for signals");
    }
    const struct sigaction action = {.sa_handler = request_stop,
                                     .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
    sigaction(SIGTERM, &action, nullptr);
    sigaction(SIGINT, &action, nullptr);
    return DIBS_OK;
}

static dibs_status print_address(invocation *call, const server *instance) {
    char url[sizeof "http://" + sizeof(endpoint_text)];
    snprintf(url, sizeof url, "http://%s", server_format_address(instance).text);
    const output_field fields[] = {
        {"listening", FIELD_TEXT, .text = string_wrap(url)},
        {"token_file", token_path == nullptr ? FIELD_OMITTED : FIELD_TEXT,
         .text = string_wrap(token_path == nullptr ? "" : token_path)},
    };
    const dibs_status status = output_fields(call, fields, COUNT_OF(fields));
    return status == DIBS_OK ? output_flush(&call->error) : status;
}

static dibs_status open_store_and_serve(invocation *call, server *instance,
                                        server_protocol *protocol) {
    bearer_token token = {};
    RETURN_IF_ERROR(read_configured_token(&token, &call->error));
    RETURN_IF_ERROR(open_with_index(call, &store_options));
    RETURN_IF_ERROR(validate_rate_options(call));
    if (token.size == 0) {
        RETURN_IF_ERROR(read_default_token(call, &token));
    }
    RETURN_IF_ERROR(install_signal_handlers(&call->error));
    RETURN_IF_ERROR(server_start(instance, protocol, call->checker, &token, &call->error));
    RETURN_IF_ERROR(print_address(call, instance));
    server_run(instance, stop_event);
    return DIBS_OK;
}

/* Binds first, so that an address in use is reported before the index is built. */
static dibs_status run_serve(invocation *call) {
    /* Log rotation and reload scripts send SIGHUP, also while the index is still loading. */
    signal(SIGHUP, SIG_IGN);
    server_protocol *protocol = nullptr;
    server *instance = nullptr;
    resolve_options();
    dibs_status status = http_create_protocol(&protocol, allowed_origins, &call->error);
    if (status == DIBS_OK) {
        status = server_create(&instance, &options, &call->error);
    }
    if (status == DIBS_OK) {
        status = open_store_and_serve(call, instance, protocol);
    }
    server_free(instance);
    http_free_protocol(protocol);
    return status;
}

const cli_command SERVE_COMMAND = {
    .name = "serve",
    .summary = "Answer checks and claims over HTTP",
    .description =
        "Serves the API that /openapi.json describes, and a sign-up page at /. Writes, batches and "
        "metrics need the token: from --token-file, else $DIBS_TOKEN, else a file that is created "
        "beside the store. SIGTERM finishes the requests in flight and saves the index.",
    .store = STORE_LOCATION_ONLY,
    .options =
        {
            {"listen", "ADDRESS", "Where; port 0 is any free one (default: 127.0.0.1:8080)",
             .text = &options.listen_address},
            {"token-file", "FILE", "The file that holds the token, of at least 16 characters",
             .text = &token_path},
            INDEX_OPTIONS(store_options),
            {"max-stale", "TIME", "How far a check may lag a PostgreSQL store (default: 0)",
             .duration_ms = &max_stale_ms, .max = MAX_DURATION_MS},
            {"allow-origin", "LIST", "Other sites whose pages may call, separated by commas",
             .text = &allowed_origins},
            {"trust-proxy", "LIST", "Addresses or networks whose X-Forwarded-For counts",
             .text = &options.trusted_proxies},
            {"anonymous-rate", "N",
             "Checks a minute for a client without the token, or 0 for none "
             "(default: 300)",
             .number = &options.anonymous_checks_per_minute, .max = MAX_RATE},
            {"anonymous-burst", "N", "How many of those may come at once (default: 60)",
             .count = &options.anonymous_burst_size, .max = MAX_RATE},
            {"connections", "N", "The most that stay open (default: 16384)",
             .count = &options.max_connections, .max = INT_MAX},
            {"threads", "N", "Event loops (default: one a core, up to 16)",
             .count = &options.thread_count, .max = MAX_THREADS},
            {"idle-timeout", "TIME", "How long a connection may go unused (default: 75s)",
             .duration_ms = &options.idle_timeout_ms, .max = MAX_DURATION_MS,
             .must_be_positive = true},
            {"request-timeout", "TIME", "How long a client may take over a request (default: 10s)",
             .duration_ms = &options.request_timeout_ms, .max = MAX_DURATION_MS,
             .must_be_positive = true},
            {"store-timeout", "TIME", "How long to wait for the store (default: 5s)",
             .duration_ms = &options.queue_timeout_ms, .max = MAX_DURATION_MS,
             .must_be_positive = true},
        },
    .examples =
        {
            {"dibs serve", "On this machine only"},
            {"dibs serve --trust-proxy 127.0.0.1 --allow-origin https://example.com",
             "Behind a reverse proxy, for a site's sign-up form"},
        },
    .run = run_serve,
};
